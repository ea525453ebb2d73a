#include "device/loop.h"

#include <stdlib.h>

void loop_add_broadcast_axes(struct loop *loop, const ftr_operand *out, const ftr_operand *x,
                             const ftr_operand *y) {
    for (int from_end = out->rank; from_end > 0; from_end--)
        loop_add_axis(loop, out->shape[out->rank - from_end], stride_from_end(out, from_end),
                      stride_from_end(x, from_end), stride_from_end(y, from_end));
}

static bool continues(const struct axis *outer, const struct axis *inner) {
    for (int i = 0; i < LOOP_OPERANDS; i++)
        if (outer->stride[i] != inner->stride[i] * inner->size)
            return false;
    return true;
}

void loop_simplify(struct loop *loop, int order_by) {
    struct axis *axes = loop->axes;
    int rank = 0;
    for (int i = 0; i < loop->rank && loop->count; i++) {
        struct axis axis = axes[i];
        if (axis.size == 1)
            continue;
        int at = rank++;
        for (; order_by != KEEP_ORDER && at > 0 &&
               llabs(axes[at - 1].stride[order_by]) < llabs(axis.stride[order_by]);
             at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
    }
    loop->rank = 0;
    for (int i = 0; i < rank; i++) {
        struct axis axis = axes[i];
        if (loop->rank && continues(&axes[loop->rank - 1], &axis))
            axis.size *= axes[--loop->rank].size;
        axes[loop->rank++] = axis;
    }
    if (!loop->rank) {
        int64_t count = loop->count;
        loop->count = 1;
        loop_add_axis(loop, count, 1, 1, 1);
    }
}
