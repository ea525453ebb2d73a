/* Shape records: a dtype, sizes and strides. They are interned and counted, and checked once, as
 * they go in. */
#pragma once

#include "array/local.h"
#include "formulas/geometry.h"

#include <uthash.h>

struct shape {
    ftr_operand operand; /* all but the data and the array */
    int64_t low, high;   /* as in struct geometry */
    uint32_t layout;     /* the tracer's number for it */
    uint32_t hash;
    _Atomic int64_t references;
    ftr_hook_shape *guarded; /* what `operand` points into, unless it is NULL */
    UT_hash_handle hh;
    int64_t key[]; /* the dtype, the sizes, the strides */
};

/* A new reference, or NULL with the error set. NULL strides mean row-major. */
struct shape *shape_get(struct local *local, ftr_dtype dtype, int rank, const int64_t *sizes,
                        const int64_t *strides);
void shape_refill(struct local *local, struct shape *shape);
void shape_drop(struct shape *shape, int64_t references);
void shapes_empty_cache(struct local *local);
/* False, with the error set, unless the rank is allowed and has its sizes. */
bool check_rank(int rank, const int64_t *sizes);
/* Counts a negative axis from the end. -1, with the error set, if there is no such axis. */
int resolve_axis(int64_t axis, int rank);

/* The caller holds a reference already. */
static inline struct shape *shape_retain(struct local *local, struct shape *shape) {
    struct cached_shape *cached = &local->shapes[shape->hash % CACHED_SHAPES];
    if (UNLIKELY(cached->shape != shape || cached->spare == 1))
        shape_refill(local, shape);
    cached->spare--;
    return shape;
}

static inline void shape_release(struct shape *shape) {
    struct local *local = this_local;
    if (LIKELY(local && local->shapes[shape->hash % CACHED_SHAPES].shape == shape))
        local->shapes[shape->hash % CACHED_SHAPES].spare++;
    else
        shape_drop(shape, 1);
}
