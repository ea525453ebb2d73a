/* Softmax and the cross-entropy on top of it. 16-bit floats are worked on as f32. */
#include "formulas/text.h"
#include "ops/primitives.h"

/* exp(x - largest), which cannot overflow; `largest` and `total` keep the axis with size 1. */
struct exponentials {
    ftr_operand values, largest, total;
};

static ftr_status temporary_for_rows(const ftr_call *call, const ftr_operand *x, int axis,
                                     ftr_dtype dtype, ftr_operand *temporary) {
    int64_t sizes[FTR_MAX_RANK];
    memcpy(sizes, x->shape, (size_t)x->rank * sizeof *sizes);
    sizes[axis] = 1;
    return ftr_call_temporary(call, dtype, x->rank, sizes, temporary);
}

/* The values go into `room` if that is not NULL and is wide enough. */
static ftr_status exponentiate(const ftr_call *call, const ftr_operand *x, int axis,
                               const ftr_operand *room, struct exponentials *result) {
    ftr_dtype compute = dtype_compute(x->dtype);
    if (room && room->dtype == compute)
        result->values = *room;
    else
        TRY(ftr_call_temporary(call, compute, x->rank, x->shape, &result->values));
    TRY(temporary_for_rows(call, x, axis, compute, &result->largest));
    TRY(temporary_for_rows(call, x, axis, compute, &result->total));
    TRY(reduce_into(call, REDUCE_MAX, &result->largest, x, 1U << axis));
    TRY(apply(call, FORMULA_exp_of_difference, &result->values, x, &result->largest));
    return reduce_into(call, REDUCE_SUM, &result->total, &result->values, 1U << axis);
}

ftr_status shape_softmax(const ftr_call *call) {
    if (resolve_axis(call->attrs[0].integer, call->in->rank) < 0)
        return FTR_BAD_AXIS;
    return call_output_like(call, 0, 0);
}

ftr_status run_softmax(const ftr_call *call) {
    struct exponentials exps;
    if (!call->out->count)
        return FTR_OK;
    TRY(exponentiate(call, call->in, resolve_axis(call->attrs[0].integer, call->in->rank),
                     call->out, &exps));
    return apply(call, FORMULA_divide, call->out, &exps.values, &exps.total);
}

static ftr_status check_labels(const ftr_call *call) {
    const ftr_operand *labels = &call->in[0], *logits = &call->in[1];
    if (logits->rank == labels->rank + 1 && same_sizes(labels->rank, labels->shape, logits->shape))
        return FTR_OK;
    return ftr_fail(FTR_BAD_SHAPE, "logits %s must have the labels' shape %s, and then the classes",
                    SHAPE_TEXT(logits->rank, logits->shape),
                    SHAPE_TEXT(labels->rank, labels->shape));
}

ftr_status shape_cross_entropy(const ftr_call *call) {
    TRY(check_labels(call));
    return ftr_call_output(call, 0, call->in[1].dtype, call->in[0].rank, call->in[0].shape);
}

ftr_status shape_cross_entropy_grad(const ftr_call *call) {
    TRY(check_labels(call));
    return call_output_like(call, 0, 1);
}

/* Moves the element at each row's label out of `table` or, with `put`, back into it. */
static ftr_status move_at_labels(const ftr_call *call, const ftr_operand *picked,
                                 const ftr_operand *table, bool put) {
    const ftr_operand *labels = &call->in[0];
    struct take take;
    take.from_end = false;
    take.put = put;
    loop_begin(&take.loop, picked, table, labels);
    for (int axis = 0; axis < labels->rank; axis++)
        loop_add_axis(&take.loop, labels->shape[axis], picked->strides[axis], table->strides[axis],
                      labels->strides[axis]);
    return take_along(call, &take, table, labels->rank);
}

/* log(total) + (largest - logit), which stays exact where the logit is the largest. */
ftr_status run_cross_entropy(const ftr_call *call) {
    const ftr_operand *logits = &call->in[1];
    int axis = logits->rank - 1;
    struct exponentials exps;
    ftr_operand picked;
    TRY(temporary_for_rows(call, logits, axis, logits->dtype, &picked));
    TRY(move_at_labels(call, &picked, logits, false));
    TRY(exponentiate(call, logits, axis, NULL, &exps));
    TRY(apply(call, FORMULA_subtract, &exps.largest, &exps.largest, &picked));
    exps.total.rank = exps.largest.rank = axis;
    return apply(call, FORMULA_log_plus, call->out, &exps.total, &exps.largest);
}

ftr_status run_cross_entropy_grad(const ftr_call *call) {
    const ftr_operand *logits = &call->in[1];
    struct exponentials exps;
    TRY(exponentiate(call, logits, logits->rank - 1, call->out, &exps));
    TRY(apply(call, FORMULA_divide, &exps.values, &exps.values, &exps.total));
    const ftr_operand *picked = &exps.largest;
    TRY(move_at_labels(call, picked, &exps.values, false));
    TRY(apply(call, FORMULA_less_one, picked, picked, NULL));
    TRY(move_at_labels(call, picked, &exps.values, true));
    return exps.values.data == call->out->data ? FTR_OK : copy_into(call, call->out, &exps.values);
}
