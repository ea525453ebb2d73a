#include "ops/primitives.h"

enum { ATTR_AXES, ATTR_KEEP_DIMS, ATTR_DTYPE };

static ftr_status reduced_axes(const ftr_call *call, uint32_t *axes) {
    const ftr_attr *listed = &call->attrs[ATTR_AXES];
    *axes = listed->count ? 0 : UINT32_MAX;
    for (int i = 0; i < listed->count; i++) {
        int axis = resolve_axis(listed->ints[i], call->in->rank);
        if (axis < 0)
            return FTR_BAD_AXIS;
        if (*axes >> axis & 1)
            return ftr_fail(FTR_BAD_AXIS, "axis %d is listed twice", axis);
        *axes |= 1U << axis;
    }
    return FTR_OK;
}

static ftr_dtype result_dtype(enum reducer reducer, ftr_dtype dtype) {
    if (dtype_is_float(dtype) || reducer == REDUCE_MAX || reducer == REDUCE_MIN)
        return dtype;
    return reducer == REDUCE_MEAN ? FTR_F64 : dtype == FTR_BOOL ? FTR_I64 : dtype_wide(dtype);
}

ftr_status shape_reduction(const ftr_call *call) {
    const ftr_operand *x = call->in;
    uint32_t axes;
    TRY(reduced_axes(call, &axes));
    int64_t sizes[FTR_MAX_RANK], length = 1;
    int rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        bool reduced = axes >> axis & 1;
        length *= reduced ? x->shape[axis] : 1;
        if (!reduced || call->attrs[ATTR_KEEP_DIMS].integer)
            sizes[rank++] = reduced ? 1 : x->shape[axis];
    }
    enum reducer reducer = (enum reducer)op_variant(call);
    if (!reducer_finds_index(reducer))
        return ftr_call_output(call, 0, result_dtype(reducer, x->dtype), rank, sizes);
    if (!length)
        return ftr_fail(FTR_BAD_SHAPE, "an axis of size 0 has no position to give");
    TRY(check_index_dtype(&call->attrs[ATTR_DTYPE], length - 1));
    return ftr_call_output(call, 0, (ftr_dtype)call->attrs[ATTR_DTYPE].integer, rank, sizes);
}

ftr_status run_reduction(const ftr_call *call) {
    uint32_t axes;
    TRY(reduced_axes(call, &axes));
    return reduce_into(call, (enum reducer)op_variant(call), call->out, call->in, axes);
}
