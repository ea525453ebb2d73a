/* An array is an entry in the tracer's registry, with the runtime's state in its client words. */
#pragma once

#include "array/shape.h"

#include <stdatomic.h>

struct __attribute__((may_alias)) array_state {
    struct shape *shape;
    struct residency *_Atomic residency; /* owners: NULL until a device uses the buffer */
    /* Owners: how many host ops are writing a supplied output, and PARTIAL_POINTER. */
    _Atomic uint32_t host_writers;
    uint32_t workspace; /* the depth of the workspace that will free it, or 0 */
};
_Static_assert(sizeof(struct array_state) == sizeof(uint64_t[FTR_HOOK_CLIENT_WORDS]), "");

/* The user may hold a write pointer to part of the buffer, and so may store to that part while
 * device ops use others. It lasts until a device op uses the whole buffer. */
#define PARTIAL_POINTER 0x80000000U

static inline struct array_state *state_of(const ftr_hook_entry *entry) {
    return (struct array_state *)entry->client;
}

static inline struct shape *shape_of(const ftr_hook_entry *entry) {
    return state_of(entry)->shape;
}

static inline bool covers_buffer(const ftr_hook_entry *entry) {
    const ftr_operand *view = &shape_of(entry)->operand;
    int64_t bytes = dtype_size(view->dtype);
    for (int axis = 0; axis < view->rank; axis++) /* a broadcast axis adds no elements */
        bytes *= view->strides[axis] || !view->shape[axis] ? view->shape[axis] : 1;
    return (uint64_t)bytes == entry->owner->bytes;
}

/* Everything but the data. */
static inline void describe_entry(ftr_operand *operand, const ftr_hook_entry *entry) {
    *operand = shape_of(entry)->operand;
    operand->array = entry->array;
}

void array_release(ftr_hook_entry *entry);

/* Completes a description for the hooks. The array takes over the reference to the shape. */
static inline void describe_new_array(ftr_hook_array *array, struct shape *shape) {
    array->layout = shape->layout;
    array->release = array_release;
    ((struct array_state *)array->client)->shape = shape;
}

/* A dense array with host memory, or with none yet if `on_host` is false. It takes over the
 * reference to the shape, even when it fails and returns NULL. */
static inline ftr_hook_entry *array_make(struct shape *shape, bool on_host, uint32_t flags,
                                         uint32_t stack, uint32_t op) {
    ftr_hook_array array = {.bytes = (uint64_t)shape->high,
                            .flags = flags | (on_host ? FTR_HOOK_ALLOCATE : 0),
                            .stack = stack,
                            .op = op};
    describe_new_array(&array, shape);
    ftr_hook_entry *entry = ftr_hook_buffer_made(&array);
    if (UNLIKELY(!entry))
        shape_release(shape);
    return entry;
}

/* Makes room in the open workspace, if any, so that as many arrays can then join it. */
bool workspace_grow(struct local *local, size_t count);

static inline bool workspace_reserve(struct local *local, size_t count) {
    return !local->workspace_depth || local->workspace_count + count <= local->workspace_capacity ||
           workspace_grow(local, count);
}

static inline void workspace_join(struct local *local, ftr_hook_entry *entry) {
    if (!local->workspace_depth)
        return;
    state_of(entry)->workspace = local->workspace_depth;
    local->workspace_arrays[local->workspace_count++] = entry->array;
}

/* The end of a public function that makes an array. `entry` is NULL if it failed. */
ftr_array array_hand_over(struct local *local, ftr_hook_entry *entry, const char *function);
/* A new dense host array, not yet handed over; NULL with the error set. */
ftr_hook_entry *array_allocate(ftr_dtype dtype, int rank, const int64_t *sizes, uint32_t flags);
/* Pins an array and describes its current host copy. NULL with the error set. */
ftr_hook_entry *array_pin_on_host(ftr_array array, ftr_operand *operand);
