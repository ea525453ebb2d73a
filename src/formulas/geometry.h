/* Arithmetic on shapes and strides. Host only. */
#pragma once

#include "formulas/dtype.h"

/* Keeps every byte offset, and the sum of any few of them, inside int64_t. */
#define MAX_ARRAY_BYTES ((int64_t)1 << 56)

struct geometry {
    int64_t count;
    int64_t low, high; /* the elements lie in [first + low, first + high), in bytes */
    bool dense;
};

/* Overflow wraps, and geometry_measure then refuses the shape. */
static inline void dense_strides(int rank, const int64_t *shape, int64_t *strides) {
    uint64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        strides[axis] = (int64_t)stride;
        stride *= shape[axis] > 1 ? (uint64_t)shape[axis] : 1;
    }
}

/* False if a size is negative, or the elements or their span pass MAX_ARRAY_BYTES. */
static inline bool geometry_measure(ftr_dtype dtype, int rank, const int64_t *shape,
                                    const int64_t *strides, struct geometry *result) {
    int64_t size = dtype_size(dtype), most = MAX_ARRAY_BYTES >> __builtin_ctzl((uint64_t)size);
    int64_t count = 1, low = 0, high = 1;
    bool dense = true, empty = false;
    for (int axis = rank - 1; axis >= 0; axis--) {
        int64_t reach, stride = strides[axis];
        if (shape[axis] < 0 || stride < -most || stride > most)
            return false;
        empty |= shape[axis] == 0;
        if (shape[axis] <= 1)
            continue;
        dense &= stride == count;
        if (__builtin_mul_overflow(count, shape[axis], &count) || count > most ||
            __builtin_mul_overflow(shape[axis] - 1, stride, &reach) || reach < -most ||
            reach > most)
            return false;
        *(reach < 0 ? &low : &high) += reach;
    }
    *result = empty ? (struct geometry){.dense = true}
                    : (struct geometry){count, low * size, high * size, dense};
    return high - low <= most;
}

static inline bool same_sizes(int rank, const int64_t *a, const int64_t *b) {
    for (int axis = 0; axis < rank; axis++)
        if (a[axis] != b[axis])
            return false;
    return true;
}
