/* Ops that apply one formula to each element. */
#include "formulas/text.h"
#include "ops/primitives.h"

static ftr_status broadcast_output(const ftr_call *call, ftr_dtype dtype) {
    const ftr_operand *x = &call->in[0], *y = &call->in[1];
    int64_t sizes[FTR_MAX_RANK];
    if (!broadcast_sizes(x->rank, x->shape, y->rank, y->shape, sizes))
        return ftr_fail(FTR_BAD_SHAPE, "shapes %s and %s do not broadcast",
                        SHAPE_TEXT(x->rank, x->shape), SHAPE_TEXT(y->rank, y->shape));
    return ftr_call_output(call, 0, dtype, x->rank > y->rank ? x->rank : y->rank, sizes);
}

ftr_status shape_broadcast(const ftr_call *call) {
    /* Shapes are interned, so equal ones mostly have one address. */
    if (LIKELY(call->in_count == 1 || call->in[0].shape == call->in[1].shape))
        return call_output_like(call, 0, 0);
    return broadcast_output(call, call->in[0].dtype);
}

ftr_status run_formula(const ftr_call *call) {
    return apply(call, (enum formula)op_variant(call), call->out, call->in,
                 call->in_count == 2 ? &call->in[1] : NULL);
}

ftr_status shape_cast(const ftr_call *call) {
    ftr_dtype dtype = (ftr_dtype)call->attrs[0].integer;
    if (!dtype && !call->out->array.id)
        return ftr_fail(FTR_INVALID_ARGUMENT, "give the attribute dtype, or supply an output");
    return ftr_call_output(call, 0, dtype ? dtype : call->out->dtype, call->in->rank,
                           call->in->shape);
}

ftr_status shape_assign(const ftr_call *call) {
    return broadcast_output(call, call->out->array.id ? call->out->dtype : call->in->dtype);
}

ftr_status run_copy(const ftr_call *call) {
    return copy_into(call, call->out, &call->in[call->in_count - 1]);
}
