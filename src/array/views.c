/* Views. Each kind is a rule that edits a copy of the base's sizes and strides. */
#include "array/array.h"
#include "formulas/text.h"

struct view {
    int rank;
    int64_t sizes[FTR_MAX_RANK], strides[FTR_MAX_RANK];
    int64_t offset; /* in elements, from the base's first */
};

/* False, with the error set, if the view cannot be made. */
typedef bool view_rule(struct view *view, const ftr_operand *base, const void *arguments);

static ftr_hook_entry *derive(struct local *local, ftr_hook_entry *base, view_rule *rule,
                              const void *arguments) {
    const ftr_operand *from = &shape_of(base)->operand;
    struct view view;
    view.rank = from->rank;
    view.offset = 0;
    for (int axis = 0; axis < from->rank; axis++) {
        view.sizes[axis] = from->shape[axis];
        view.strides[axis] = from->strides[axis];
    }
    struct shape *shape = rule(&view, from, arguments)
                              ? shape_get(local, from->dtype, view.rank, view.sizes, view.strides)
                              : NULL;
    if (!shape)
        return NULL;
    ftr_hook_array array = {.offset =
                                base->offset +
                                (shape->operand.count ? view.offset * dtype_size(from->dtype) : 0)};
    describe_new_array(&array, shape);
    ftr_hook_entry *entry = ftr_hook_view_made(base, &array);
    if (!entry)
        shape_release(shape);
    return entry;
}

static ftr_array make_view(ftr_array base, view_rule *rule, const void *arguments,
                           const char *function) {
    ftr_hook_entry *pinned = ftr_hook_pin(base, 0);
    if (!pinned)
        return base.id ? array_hand_over(NULL, NULL, function) : base;
    struct local *local = local_get();
    ftr_hook_entry *entry = local ? derive(local, pinned, rule, arguments) : NULL;
    ftr_hook_unpin(pinned);
    return array_hand_over(local, entry, function);
}

struct slice {
    int axis;
    int64_t start, stop, step;
};

static int64_t clamp_bound(int64_t bound, int64_t size, bool backwards) {
    if (bound < 0)
        return bound < -size ? -(int64_t)backwards : bound + size;
    return bound >= size ? size - backwards : bound;
}

static bool slice_rule(struct view *view, const ftr_operand *base, const void *arguments) {
    const struct slice *slice = arguments;
    int axis = resolve_axis(slice->axis, base->rank);
    if (axis < 0)
        return false;
    if (slice->step == 0) {
        ftr_fail(FTR_INVALID_ARGUMENT, "the step is 0");
        return false;
    }
    bool backwards = slice->step < 0;
    int64_t start = clamp_bound(slice->start, base->shape[axis], backwards);
    int64_t stop = clamp_bound(slice->stop, base->shape[axis], backwards);
    bool empty = backwards ? start <= stop : start >= stop;
    view->sizes[axis] = empty ? 0 : (stop - start + (backwards ? 1 : -1)) / slice->step + 1;
    view->offset = empty ? 0 : start * base->strides[axis];
    if (view->sizes[axis] > 1)
        view->strides[axis] *= slice->step;
    return true;
}

ftr_array ftr_array_slice(ftr_array base, int axis, int64_t start, int64_t stop, int64_t step) {
    return make_view(base, slice_rule, &(struct slice){axis, start, stop, step}, __func__);
}

static bool transpose_rule(struct view *view, const ftr_operand *base, const void *arguments) {
    const int *axes = arguments;
    uint64_t seen = 0;
    for (int i = 0; i < base->rank; i++) {
        int axis = axes ? resolve_axis(axes[i], base->rank) : base->rank - 1 - i;
        if (axis < 0)
            return false;
        if (seen >> axis & 1) {
            ftr_fail(FTR_BAD_AXIS, "axis %d is listed twice", axis);
            return false;
        }
        seen |= (uint64_t)1 << axis;
        view->sizes[i] = base->shape[axis];
        view->strides[i] = base->strides[axis];
    }
    return true;
}

ftr_array ftr_array_transpose(ftr_array base, const int *axes) {
    return make_view(base, transpose_rule, axes, __func__);
}

struct target {
    int rank;
    const int64_t *sizes;
};

static bool refuse(const ftr_operand *base, const struct target *target, const char *reason) {
    ftr_fail(FTR_BAD_SHAPE, "cannot view shape %s as %s: %s", SHAPE_TEXT(base->rank, base->shape),
             SHAPE_TEXT(target->rank, target->sizes), reason);
    return false;
}

static bool settle_sizes(struct view *view, const ftr_operand *base, const struct target *target) {
    int unknown = -1;
    int64_t known = 1;
    view->rank = target->rank;
    for (int axis = 0; axis < target->rank; axis++) {
        int64_t size = view->sizes[axis] = target->sizes[axis];
        if (size == -1 && unknown < 0)
            unknown = axis;
        else if (size < 0)
            return refuse(base, target, "only one size may be -1, and none lower");
        else if (__builtin_mul_overflow(known, size, &known))
            return refuse(base, target, "the sizes overflow");
    }
    if (unknown < 0 ? known != base->count : !known || base->count % known != 0)
        return refuse(base, target, "the numbers of elements differ");
    if (unknown >= 0)
        view->sizes[unknown] = base->count / known;
    return true;
}

/* From the innermost outwards, the new axes must divide up each evenly strided run of old ones. */
static bool reshape_rule(struct view *view, const ftr_operand *base, const void *arguments) {
    const struct target *target = arguments;
    if (!check_rank(target->rank, target->sizes) || !settle_sizes(view, base, target))
        return false;
    if (base->dense) {
        dense_strides(view->rank, view->sizes, view->strides);
        return true;
    }
    int old = base->rank;
    int64_t left = 1, stride = 1; /* what remains of the current run */
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        while (left % view->sizes[axis] != 0) {
            if (base->shape[--old] == 1)
                continue;
            if (left == 1)
                stride = base->strides[old];
            else if (base->strides[old] != stride * left)
                return refuse(base, target, "its strides would need a copy; make one with cast");
            left *= base->shape[old];
        }
        view->strides[axis] = view->sizes[axis] == 1 ? 0 : stride;
        stride *= view->sizes[axis];
        left /= view->sizes[axis];
    }
    return true;
}

ftr_array ftr_array_reshape(ftr_array base, int rank, const int64_t *shape) {
    return make_view(base, reshape_rule, &(struct target){rank, shape}, __func__);
}

static bool broadcast_rule(struct view *view, const ftr_operand *base, const void *arguments) {
    const struct target *target = arguments;
    if (!check_rank(target->rank, target->sizes))
        return false;
    if (target->rank < base->rank)
        return refuse(base, target, "broadcasting cannot drop axes");
    view->rank = target->rank;
    for (int axis = 0; axis < target->rank; axis++) {
        int old = axis - (target->rank - base->rank);
        if (old >= 0 && base->shape[old] != 1 && base->shape[old] != target->sizes[axis])
            return refuse(base, target, "only an axis of size 1 can be broadcast");
        view->sizes[axis] = target->sizes[axis];
        view->strides[axis] = stride_from_end(base, target->rank - axis);
    }
    return true;
}

ftr_array ftr_array_broadcast(ftr_array base, int rank, const int64_t *shape) {
    return make_view(base, broadcast_rule, &(struct target){rank, shape}, __func__);
}
