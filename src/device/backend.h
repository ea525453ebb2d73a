/* What a back end supplies: memory, one ordered queue of work, and the primitives that every op
 * is composed from. Calls on a device other than the CPU are made with device_lock held. Loops
 * are simplified and not empty. A failure sets ftr_last_error. */
#pragma once

#include "device/loop.h"
#include "formulas/list.h"
#include "formulas/random.h"

#include <functrace.h>
#include <inttypes.h>

struct reduction {
    enum reducer reducer; /* never REDUCE_MEAN */
    ftr_dtype compute;
    bool average;        /* divide the sum by reduced.count */
    struct loop kept;    /* the output and the input */
    struct loop reduced; /* the input; this one may be empty */
};

/* Operand 0 is picked from operand 1, at the place along a further axis that operand 2 holds. */
struct take {
    struct loop loop;
    int64_t size, stride; /* of that axis; the stride in bytes */
    bool from_end;        /* negative indices are allowed */
    bool put;             /* copy the other way */
    const char *op;       /* lasts as long as the process */
};

struct bad_index {
    const char *op; /* NULL if there is none */
    int64_t index, size;
    bool is_signed;
};

/* Row-major C (m x n) = A (m x k) B (k x n), in f32 or f64, with k > 0. */
struct product {
    struct loop batch; /* C, A and B */
    int m, n, k;
    int leading[LOOP_OPERANDS];
    bool transposed[LOOP_OPERANDS];
};

/* Dense column-major n x n matrices in f32 or f64, factored in place. */
struct factoring {
    ftr_dtype dtype;
    char *matrices;
    int32_t *swaps, *permutations; /* n for each matrix; the swaps are scratch */
    int n;
    int64_t count;
};

struct backend {
    ftr_device device;
    void *stream;

    /* Not on the CPU. An upload has read the host memory when it returns; a download waits.
     * Without `allocate` and `release`, the device's memory is host memory from the tracer. */
    ftr_status (*allocate)(void **memory, size_t bytes);
    void (*release)(void *memory);
    ftr_status (*upload)(void *device, const void *host, size_t bytes);
    ftr_status (*download)(void *host, const void *device, size_t bytes);
    /* Waits, and gives the first error of the work queued since the last sync. */
    ftr_status (*sync)(void);
    /* These two are for a device whose memory is the host's. The first only waits. The second comes
     * around a user's kernel, which reads that memory at once, so that meanwhile nothing is queued.
     */
    void (*wait)(void);
    void (*set_in_kernel)(bool inside);

    /* Operand 0 = formula(operands 1 and 2), each converted from and to its own dtype. */
    ftr_status (*map)(enum formula formula, ftr_dtype compute, const struct loop *loop);
    ftr_status (*reduce)(const struct reduction *reduction);
    ftr_status (*take)(const struct take *take);
    ftr_status (*random)(const struct random_stream *stream, const struct loop *loop);
    ftr_status (*multiply)(const struct product *product);
    ftr_status (*factor_lu)(const struct factoring *factoring);
};

/* The CUDA module's one symbol. NULL, with the error set, if there is no usable GPU. */
FTR_API const struct backend *ftr_cuda_backend(void);

static inline ftr_status fail_bad_index(const struct bad_index *bad) {
    return ftr_fail(FTR_BAD_INDEX,
                    bad->is_signed ? "%s: index %" PRId64 " is outside an axis of size %" PRId64
                                   : "%s: index %" PRIu64 " is outside an axis of size %" PRId64,
                    bad->op, bad->index, bad->size);
}
