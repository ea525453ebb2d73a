/* Nanoseconds for z = x + y on f32, with the allocation and free of z, at each size in bytes.
 * With BENCH_COMPARE set, it also copies both inputs beforehand and compares them afterwards. With
 * BENCH_USER_OP, the op is a registered one.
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

static ftr_status add_densely(const ftr_call *call) {
    const float *a = call->in[0].data, *b = call->in[1].data;
    float *sum = call->out->data;
    int64_t count = call->out->count;
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        sum[i] = a[i] + b[i];
    return FTR_OK;
}

static void registered_additions(long repeats) {
    for (long i = 0; i < repeats; i++) {
        ftr_array sum = {0};
        ftr_op_run("dense_add", (ftr_array[]){x, y}, 2, &sum, 1, NULL);
        ftr_array_free(sum);
    }
}

static size_t bytes;
static char *copies;

/* At its cheapest: the room for the copies is there already, and the calls are libc's. */
static void compared_additions(long repeats) {
    const void *inputs[] = {ftr_array_read(x), ftr_array_read(y)};
    for (long i = 0; i < repeats; i++) {
        for (size_t k = 0; k < 2; k++)
            memcpy(copies + k * bytes, inputs[k], bytes);
        ftr_array_free(ftr_add(x, y));
        for (size_t k = 0; k < 2; k++)
            if (memcmp(copies + k * bytes, inputs[k], bytes) != 0)
                abort();
    }
}

int main(int argc, char **argv) {
    start_a_thread_if_asked();
    ftr_op op = {
        .name = "dense_add", .inputs = 2, .outputs = 1, .cpu = add_densely, .dense_only = true};
    ftr_op_register(&op);
    void (*work)(long) = getenv("BENCH_USER_OP") ? registered_additions : additions;
    for (int i = 2; i < argc && ftr_device_use(argv[1]) == FTR_OK; i++) {
        bytes = strtoull(argv[i], NULL, 10);
        copies = getenv("BENCH_COMPARE") ? aligned_alloc(4096, 2 * bytes) : NULL;
        int64_t count = (int64_t)(bytes / sizeof(float));
        ftr_array shape = ftr_array_from(&count, FTR_I64, 1, (int64_t[]){1});
        x = ftr_random_uniform(shape, NULL);
        y = ftr_random_uniform(shape, NULL);
        printf("%f\n", time_each(copies ? compared_additions : work, 0.1));
        free(copies);
        ftr_array_free(x);
        ftr_array_free(y);
        ftr_array_free(shape);
    }
    fputs(ftr_last_error(), stderr);
    return ftr_last_status() != FTR_OK;
}
