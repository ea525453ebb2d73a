#include "array/shape.h"

#include "formulas/text.h"

#include <pthread.h>
#include <stdatomic.h>

enum { REFERENCE_BATCH = 1024 };

/* A shape's last reference goes only under the lock, so a look-up never finds a dying one. */
static pthread_mutex_t shapes_lock = PTHREAD_MUTEX_INITIALIZER;
static struct shape *shapes;

bool check_rank(int rank, const int64_t *sizes) {
    if (rank < 0 || rank > FTR_MAX_RANK)
        ftr_fail(FTR_BAD_SHAPE, "rank %d is not from 0 to %d", rank, FTR_MAX_RANK);
    else if (rank && !sizes)
        ftr_fail(FTR_BAD_SHAPE, "the shape is NULL for rank %d", rank);
    else
        return true;
    return false;
}

int resolve_axis(int64_t axis, int rank) {
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    ftr_fail(FTR_BAD_AXIS, "there is no axis %" PRId64 " in an array of rank %d", axis, rank);
    return -1;
}

static void destroy(struct shape *shape) {
    ftr_hook_shape_freed(shape->guarded);
    free(shape);
}

void shape_drop(struct shape *shape, int64_t references) {
    int64_t held = atomic_load_explicit(&shape->references, memory_order_relaxed);
    while (held > references)
        if (atomic_compare_exchange_weak(&shape->references, &held, held - references))
            return;
    pthread_mutex_lock(&shapes_lock);
    bool gone = atomic_fetch_sub(&shape->references, references) == references;
    if (gone)
        HASH_DELETE(hh, shapes, shape);
    pthread_mutex_unlock(&shapes_lock);
    if (gone)
        destroy(shape);
}

void shape_refill(struct local *local, struct shape *shape) {
    struct cached_shape *cached = &local->shapes[shape->hash % CACHED_SHAPES];
    shape->references += REFERENCE_BATCH;
    if (cached->shape)
        shape_drop(cached->shape, cached->spare);
    *cached = (struct cached_shape){shape, REFERENCE_BATCH};
}

void shapes_empty_cache(struct local *local) {
    for (int i = 0; i < CACHED_SHAPES; i++)
        if (local->shapes[i].shape)
            shape_drop(local->shapes[i].shape, local->shapes[i].spare);
}

static bool measure(ftr_dtype dtype, int rank, const int64_t *sizes, const int64_t *strides,
                    struct geometry *geometry) {
    if (geometry_measure(dtype, rank, sizes, strides, geometry))
        return true;
    for (int axis = 0; axis < rank; axis++)
        if (sizes[axis] < 0) {
            ftr_fail(FTR_BAD_SHAPE, "shape %s has a negative size", SHAPE_TEXT(rank, sizes));
            return false;
        }
    ftr_fail(FTR_TOO_LARGE, "%s%s spans more than 2^56 bytes", dtype_name(dtype),
             SHAPE_TEXT(rank, sizes));
    return false;
}

/* Takes over `fresh`, and returns it or its twin with one more reference. */
static struct shape *insert(struct shape *fresh, size_t key_size) {
    struct shape *shape;
    pthread_mutex_lock(&shapes_lock);
    HASH_FIND_BYHASHVALUE(hh, shapes, fresh->key, key_size, fresh->hash, shape);
    if (!shape) {
        HASH_ADD_KEYPTR_BYHASHVALUE(hh, shapes, fresh->key, key_size, fresh->hash, fresh);
        shape = fresh->hh.tbl ? fresh : NULL;
    }
    if (shape)
        shape->references++;
    pthread_mutex_unlock(&shapes_lock);
    if (shape != fresh)
        destroy(fresh);
    return shape;
}

static struct shape *intern(struct local *local, ftr_dtype dtype, int rank, const int64_t *sizes,
                            const int64_t *strides, uint32_t hash) {
    int64_t row_major[FTR_MAX_RANK];
    if (!strides) {
        dense_strides(rank, sizes, row_major);
        strides = row_major;
    }
    struct geometry geometry;
    if (!measure(dtype, rank, sizes, strides, &geometry))
        return NULL;
    size_t key_size = (1 + 2 * (size_t)rank) * sizeof(int64_t);
    struct shape *shape = calloc(1, sizeof *shape + key_size);
    if (shape) {
        shape->key[0] = dtype;
        for (int axis = 0; axis < rank; axis++) {
            shape->key[1 + axis] = sizes[axis];
            shape->key[1 + rank + axis] = strides[axis];
        }
        shape->layout = ftr_hook_layout(dtype, rank, sizes, strides);
        shape->guarded = ftr_hook_shape_made(shape->layout);
        const int64_t *shown = shape->guarded ? shape->guarded->sizes : shape->key + 1;
        shape->operand = (ftr_operand){.dtype = dtype,
                                       .rank = rank,
                                       .shape = shown,
                                       .strides = shown + rank,
                                       .count = geometry.count,
                                       .dense = geometry.dense};
        shape->low = geometry.low;
        shape->high = geometry.high;
        shape->hash = hash;
        shape = insert(shape, key_size);
    }
    if (shape)
        shape_refill(local, shape);
    else
        ftr_fail(FTR_OUT_OF_MEMORY, "no memory for a shape");
    return shape;
}

static inline uint64_t mix(uint64_t hash, int count, const int64_t *values) {
    for (int i = 0; i < count; i++)
        hash = ((hash ^ hash >> 29) + (uint64_t)values[i]) * 0x9E3779B97F4A7C15U;
    return hash;
}

struct shape *shape_get(struct local *local, ftr_dtype dtype, int rank, const int64_t *sizes,
                        const int64_t *strides) {
    if (UNLIKELY(!dtype_is_valid(dtype))) {
        ftr_fail(FTR_BAD_DTYPE, "%d is not a dtype", (int)dtype);
        return NULL;
    }
    if (UNLIKELY(!check_rank(rank, sizes)))
        return NULL;
    if (strides) { /* dense views all get row-major strides, also on axes of size 1 */
        struct geometry geometry;
        if (!measure(dtype, rank, sizes, strides, &geometry))
            return NULL;
        strides = geometry.dense ? NULL : strides;
    }
    uint64_t seed = (uint64_t)dtype * 0xD1B54A32D192ED03U;
    uint32_t hash = (uint32_t)(mix(mix(seed, rank, sizes), strides ? rank : 0, strides) >> 32);
    struct shape *shape = local->shapes[hash % CACHED_SHAPES].shape;
    if (LIKELY(
            shape && shape->operand.dtype == dtype && shape->operand.rank == rank &&
            same_sizes(rank, shape->operand.shape, sizes) &&
            (strides ? same_sizes(rank, shape->operand.strides, strides) : shape->operand.dense)))
        return shape_retain(local, shape);
    return intern(local, dtype, rank, sizes, strides, hash);
}

static void lock(void) {
    pthread_mutex_lock(&shapes_lock);
}

static void unlock(void) {
    pthread_mutex_unlock(&shapes_lock);
}

__attribute__((constructor(101))) static void load(void) {
    pthread_atfork(lock, unlock, unlock);
}
