/* Making, freeing and reaching arrays. */
#include "array/array.h"

#include "array/residency.h"
#include "formulas/convert.h"

void array_release(ftr_hook_entry *entry) {
    if (UNLIKELY(atomic_load_explicit(&state_of(entry)->residency, memory_order_relaxed)))
        residency_release(entry);
    if (LIKELY(!(entry->flags & FTR_HOOK_KEEP_SHAPE)))
        shape_release(shape_of(entry));
}

ftr_array array_hand_over(struct local *local, ftr_hook_entry *entry, const char *function) {
    if (UNLIKELY(entry && !workspace_reserve(local, 1))) {
        ftr_hook_freed(entry->array);
        entry = NULL;
    }
    if (UNLIKELY(!entry)) {
        fail_in(function);
        return (ftr_array){0};
    }
    if (!(entry->flags & FTR_HOOK_CONSTANT))
        workspace_join(local, entry);
    return entry->array;
}

ftr_hook_entry *array_allocate(ftr_dtype dtype, int rank, const int64_t *sizes, uint32_t flags) {
    struct local *local = local_get();
    struct shape *shape = local ? shape_get(local, dtype, rank, sizes, NULL) : NULL;
    return shape ? array_make(shape, true, flags, 0, 0) : NULL;
}

ftr_array ftr_array_new(ftr_dtype dtype, int rank, const int64_t *shape) {
    ftr_hook_entry *entry = array_allocate(dtype, rank, shape, FTR_HOOK_UNWRITTEN);
    return array_hand_over(this_local, entry, __func__);
}

static ftr_array copy_of(const void *data, ftr_dtype dtype, int rank, const int64_t *shape,
                         uint32_t flags, const char *function) {
    ftr_hook_entry *entry = array_allocate(dtype, rank, shape, flags);
    if (entry && entry->bytes && !data) {
        ftr_hook_freed(entry->array);
        ftr_fail(FTR_INVALID_ARGUMENT, "the data is NULL");
        entry = NULL;
    }
    if (entry && entry->bytes)
        memcpy(entry->host, data, entry->bytes);
    return array_hand_over(this_local, entry, function);
}

ftr_array ftr_array_from(const void *data, ftr_dtype dtype, int rank, const int64_t *shape) {
    return copy_of(data, dtype, rank, shape, 0, __func__);
}

ftr_array ftr_array_constant(const void *data, ftr_dtype dtype, int rank, const int64_t *shape) {
    return copy_of(data, dtype, rank, shape, FTR_HOOK_CONSTANT, __func__);
}

ftr_array ftr_array_scalar(ftr_dtype dtype, double value) {
    union element element = {0};
    convert_element(dtype, &element, FTR_F64, &value);
    return copy_of(&element, dtype, 0, NULL, 0, __func__);
}

static ftr_hook_entry *wrap(void *data, struct shape *shape) {
    ftr_dtype dtype = shape->operand.dtype;
    ftr_hook_entry *entry = NULL;
    if (!data && shape->operand.count) {
        ftr_fail(FTR_INVALID_ARGUMENT, "the data is NULL");
    } else if ((uintptr_t)data % (uintptr_t)dtype_size(dtype)) {
        ftr_fail(FTR_INVALID_ARGUMENT, "address %p is not aligned for %s", data, dtype_name(dtype));
    } else {
        static union element nothing; /* so that a pointer to no elements is not NULL */
        ftr_hook_array array = {.host = data ? (char *)data + shape->low : (char *)&nothing,
                                .bytes = (uint64_t)(shape->high - shape->low),
                                .offset = -shape->low,
                                .flags = FTR_HOOK_BORROWED};
        describe_new_array(&array, shape);
        entry = ftr_hook_buffer_made(&array);
    }
    if (!entry)
        shape_release(shape);
    return entry;
}

ftr_array ftr_array_wrap_strided(void *data, ftr_dtype dtype, int rank, const int64_t *sizes,
                                 const int64_t *strides) {
    struct local *local = local_get();
    struct shape *shape = local ? shape_get(local, dtype, rank, sizes, strides) : NULL;
    return array_hand_over(local, shape ? wrap(data, shape) : NULL, "ftr_array_wrap");
}

ftr_array ftr_array_wrap(void *data, ftr_dtype dtype, int rank, const int64_t *shape) {
    return ftr_array_wrap_strided(data, dtype, rank, shape, NULL);
}

ftr_status ftr_array_free(ftr_array array) {
    return ftr_hook_freed(array);
}

ftr_hook_entry *array_pin_on_host(ftr_array array, ftr_operand *operand) {
    ftr_hook_entry *entry = ftr_hook_pin(array, 0);
    if (!entry)
        return NULL;
    if (may_wait_for_an_op())
        ftr_hook_expect(entry, false, 0);
    if (host_acquire(entry, false) != FTR_OK) {
        ftr_hook_unpin(entry);
        return NULL;
    }
    describe_entry(operand, entry);
    operand->data = (void *)ftr_hook_read(entry);
    return entry;
}

const void *ftr_array_read(ftr_array array) {
    ftr_operand operand;
    ftr_hook_entry *entry = array_pin_on_host(array, &operand);
    if (!entry)
        return NULL;
    ftr_hook_unpin(entry);
    return operand.data;
}

void *ftr_array_write(ftr_array array) {
    ftr_hook_entry *entry = ftr_hook_pin(array, 0);
    if (!entry)
        return NULL;
    void *first = NULL;
    if (may_wait_for_an_op())
        ftr_hook_expect(entry, true, 0);
    _Atomic uint32_t *writers = &state_of(entry->owner)->host_writers;
    if (!covers_buffer(entry) && !(*writers & PARTIAL_POINTER))
        *writers |= PARTIAL_POINTER;
    if (entry->owner->flags & FTR_HOOK_CONSTANT)
        ftr_fail(FTR_READ_ONLY, "ftr_array_write: array %" PRIu64 " is a constant", array.id);
    else if (host_acquire(entry, true) == FTR_OK)
        first = ftr_hook_write(entry);
    ftr_hook_unpin(entry);
    return first;
}

ftr_status ftr_array_describe(ftr_array array, ftr_operand *description) {
    if (!description)
        return ftr_fail(FTR_INVALID_ARGUMENT, "ftr_array_describe: the description is NULL");
    ftr_hook_entry *entry = ftr_hook_pin(array, 0);
    if (!entry)
        return pin_status();
    describe_entry(description, entry);
    ftr_hook_unpin(entry);
    return FTR_OK;
}
