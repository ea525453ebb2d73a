/* Nanoseconds for z = x + y on f32, with the allocation and free of z, at each size in bytes.
 *
 *     add DEVICE BYTES... */
#include "measure.h"

#include <functrace.h>

static ftr_array x, y;

static void additions(long repeats) {
    for (long i = 0; i < repeats; i++)
        ftr_array_free(ftr_add(x, y));
    ftr_device_sync();
}

int main(int argc, char **argv) {
    start_a_thread_if_asked();
    for (int i = 2; i < argc && ftr_device_use(argv[1]) == FTR_OK; i++) {
        int64_t count = strtoll(argv[i], NULL, 10) / (int64_t)sizeof(float);
        ftr_array shape = ftr_array_from(&count, FTR_I64, 1, (int64_t[]){1});
        x = ftr_random_uniform(shape, NULL);
        y = ftr_random_uniform(shape, NULL);
        printf("%f\n", time_each(additions, 0.1));
        ftr_array_free(x);
        ftr_array_free(y);
        ftr_array_free(shape);
    }
    fputs(ftr_last_error(), stderr);
    return ftr_last_status() != FTR_OK;
}
