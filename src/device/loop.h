/* An index space, and where each operand is at every point of it. */
#pragma once

#include "formulas/dtype.h"

enum { LOOP_OPERANDS = 3 };

struct loop {
    int rank, operands; /* rank is at least 1 once the loop is simplified */
    int64_t count;
    char *data[LOOP_OPERANDS];
    ftr_dtype dtype[LOOP_OPERANDS];
    struct axis {
        int64_t size;
        int64_t stride[LOOP_OPERANDS]; /* in bytes */
    } axes[FTR_MAX_RANK];              /* outermost first */
};

/* The byte offset of an operand at a row-major position. */
FORMULA int64_t loop_offset(const struct loop *loop, int operand, int64_t position) {
    int64_t offset = 0;
    for (int axis = loop->rank - 1; axis > 0; axis--) {
        offset += position % loop->axes[axis].size * loop->axes[axis].stride[operand];
        position /= loop->axes[axis].size;
    }
    return offset + position * loop->axes[0].stride[operand];
}

/* Whether the operand's elements follow one another in memory, in this dtype. */
FORMULA bool loop_is_flat(const struct loop *loop, int operand, ftr_dtype dtype) {
    return loop->rank == 1 && loop->dtype[operand] == dtype &&
           loop->axes[0].stride[operand] == dtype_size(dtype);
}

#ifndef __cplusplus

enum { KEEP_ORDER = -1 };

/* A loop with no axes yet. Operands after the first NULL are left out. */
ALWAYS_INLINE void loop_begin(struct loop *loop, const ftr_operand *a, const ftr_operand *b,
                              const ftr_operand *c) {
    loop->rank = 0;
    loop->operands = !b ? 1 : !c ? 2 : 3;
    loop->count = 1;
    const ftr_operand *operands[] = {a, b ? b : a, c ? c : a};
    for (int i = 0; i < LOOP_OPERANDS; i++) {
        loop->data[i] = operands[i]->data;
        loop->dtype[i] = operands[i]->dtype;
    }
}

/* Adds an inner axis, with strides in elements. */
ALWAYS_INLINE void loop_add_axis(struct loop *loop, int64_t size, int64_t a, int64_t b, int64_t c) {
    loop->axes[loop->rank++] =
        (struct axis){size,
                      {a * dtype_size(loop->dtype[0]), b * dtype_size(loop->dtype[1]),
                       c * dtype_size(loop->dtype[2])}};
    loop->count *= size;
}

/* The operand's stride along an axis counted from the end (1 is the last); 0 where it is
 * broadcast. */
static inline int64_t stride_from_end(const ftr_operand *operand, int from_end) {
    int axis = operand ? operand->rank - from_end : -1;
    return axis < 0 || operand->shape[axis] == 1 ? 0 : operand->strides[axis];
}

/* Orders the axes by one operand's strides, unless KEEP_ORDER, and joins those that it can. */
void loop_simplify(struct loop *loop, int order_by);
void loop_add_broadcast_axes(struct loop *loop, const ftr_operand *out, const ftr_operand *x,
                             const ftr_operand *y);

/* The simplified loop over `out`, with x and y (which may be NULL) broadcast to it. */
ALWAYS_INLINE void loop_over(struct loop *loop, const ftr_operand *out, const ftr_operand *x,
                             const ftr_operand *y) {
    loop_begin(loop, out, x, y);
    if (out->dense && x->dense && x->count == out->count &&
        (!y || (y->dense && y->count == out->count))) {
        loop_add_axis(loop, out->count, 1, 1, 1);
        return;
    }
    loop_add_broadcast_axes(loop, out, x, y);
    loop_simplify(loop, 0);
}

#endif
