/* `memory live N` prints the bytes that each of N live arrays takes beyond its 64 of data.
 * `memory churn N` prints the process's memory after a tenth of N lifetimes, and after all. */
#include "measure.h"

#include <functrace.h>

static ftr_array small_array(void) {
    static const float data[16];
    return ftr_array_from(data, FTR_F32, 1, (int64_t[]){16});
}

int main(int argc, char **argv) {
    long count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (count < 10)
        return 2;
    ftr_array_free(small_array());
    if (strcmp(argv[1], "live") == 0) {
        double before = pss_bytes();
        for (long i = 0; i < count; i++)
            small_array();
        printf("%f\n", (pss_bytes() - before) / (double)count - 64);
    } else {
        for (long i = 1; i <= count; i++) {
            ftr_array_free(small_array());
            if (i == count / 10 || i == count)
                printf("%f\n", pss_bytes());
        }
    }
    return ftr_last_status() != FTR_OK;
}
