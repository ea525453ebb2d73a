#include "ops/primitives.h"

ftr_status shape_gather(const ftr_call *call) {
    const ftr_operand *x = &call->in[0], *indices = &call->in[1];
    int axis = resolve_axis(call->attrs[0].integer, x->rank);
    if (axis < 0)
        return FTR_BAD_AXIS;
    int64_t sizes[2 * FTR_MAX_RANK];
    int rank = 0;
    for (int i = 0; i < x->rank; i++) {
        if (i != axis)
            sizes[rank++] = x->shape[i];
        for (int j = 0; i == axis && j < indices->rank; j++)
            sizes[rank++] = indices->shape[j];
    }
    return ftr_call_output(call, 0, x->dtype, rank, sizes);
}

/* With nothing to copy the indices are still checked, by gathering from one repeated byte. */
static ftr_status check_indices(const ftr_call *call, struct take *take, int64_t size) {
    const ftr_operand *indices = &call->in[1];
    ftr_operand picked, table;
    TRY(ftr_call_temporary(call, FTR_U8, indices->rank, indices->shape, &picked));
    TRY(ftr_call_temporary(call, FTR_U8, 0, NULL, &table));
    table.shape = &size;
    table.strides = &(int64_t){0};
    loop_begin(&take->loop, &picked, &table, indices);
    loop_add_broadcast_axes(&take->loop, &picked, NULL, indices);
    return take_along(call, take, &table, 0);
}

ftr_status run_gather(const ftr_call *call) {
    const ftr_operand *x = &call->in[0], *indices = &call->in[1], *out = call->out;
    int axis = resolve_axis(call->attrs[0].integer, x->rank);
    struct take take;
    take.from_end = true;
    take.put = false;
    if (!out->count)
        return check_indices(call, &take, x->shape[axis]);
    loop_begin(&take.loop, out, x, indices);
    for (int i = 0; i < out->rank; i++) {
        bool is_index = i >= axis && i < axis + indices->rank;
        loop_add_axis(&take.loop, out->shape[i], out->strides[i],
                      is_index ? 0 : x->strides[i < axis ? i : i - indices->rank + 1],
                      is_index ? indices->strides[i - axis] : 0);
    }
    return take_along(call, &take, x, axis);
}
