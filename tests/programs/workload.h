/* The work that programs do in hostile surroundings. They print a digest of its results, which
 * must be the same at every level. */
#pragma once

#include "scenario.h"

static _Atomic uint64_t digest;
static _Thread_local bool planted;
static _Thread_local void (*inside_kernel)(void);

static inline ftr_status triple(const ftr_call *call) {
    float *in = call->in[0].data, *out = call->out[0].data;
    if (inside_kernel)
        inside_kernel();
    for (int64_t i = 0; i < call->in[0].count; i++)
        out[i] = 3 * in[i];
    if (planted)
        in[1] = -5; /* @store */
    return FTR_OK;
}

static const ftr_op triple_op = {.name = "triple", .inputs = 1, .outputs = 1, .cpu = triple};

/* A sum of hashes, so that the order of threads does not matter. */
static inline void add_to_digest(const void *data, size_t bytes) {
    uint64_t hash = 0;
    for (size_t i = 0; i < bytes; i++)
        hash = hash * 1000003 + ((const unsigned char *)data)[i];
    digest += hash;
}

static inline void print_digest(void) {
    printf("%016llx\n", (unsigned long long)digest);
    fflush(stdout);
}

static inline ftr_array vector(int64_t size) {
    return counted(ftr_array_new(FTR_F32, 1, &size)); /* @made */
}

static inline void consume(ftr_array array) {
    ftr_operand about = {0};
    const void *data = ftr_array_read(array);
    EXPECT(data && ftr_array_describe(array, &about) == FTR_OK);
    add_to_digest(data, (size_t)about.count * ftr_dtype_size(about.dtype));
    EXPECT(ftr_array_free(array) == FTR_OK);
}

/* With `plant`, the kernel stores to its input once it has its result. */
static inline void work(int64_t size, bool plant) {
    ftr_array x = vector(size), y = {0};
    planted = plant;
    ftr_status status = ftr_op_run("triple", &x, 1, &y, 1, NULL); /* @call */
    EXPECT(status == (plant ? FTR_INPUT_MUTATED : FTR_OK));
    consume(ftr_add(y, y));
    consume(y);
    EXPECT(ftr_array_free(x) == FTR_OK);
}
