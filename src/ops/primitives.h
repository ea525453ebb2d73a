/* The back end's primitives in terms of operands, for composing ops. */
#pragma once

#include "ops/execution.h"
#include "ops/families.h"

static inline const struct backend *backend_of(const ftr_call *call) {
    return execution_of(call)->backend;
}

/* out = formula(x, y), broadcast, in x's compute type. y is NULL for a formula of one input. */
ALWAYS_INLINE ftr_status apply(const ftr_call *call, enum formula formula, const ftr_operand *out,
                               const ftr_operand *x, const ftr_operand *y) {
    struct loop loop;
    loop_over(&loop, out, x, y);
    return loop.count ? backend_of(call)->map(formula, dtype_compute(x->dtype), &loop) : FTR_OK;
}

ftr_status copy_into(const ftr_call *call, const ftr_operand *to, const ftr_operand *from);
/* Reduces the axes whose bits are set. `out` keeps them with size 1, or leaves them out. */
ftr_status reduce_into(const ftr_call *call, enum reducer reducer, const ftr_operand *out,
                       const ftr_operand *x, uint32_t axes);
/* Completes a take whose loop has its axes, and runs it. */
ftr_status take_along(const ftr_call *call, struct take *take, const ftr_operand *table, int axis);

/* Broadcasts two lists of sizes together. False if they do not fit. */
bool broadcast_sizes(int x_rank, const int64_t *x, int y_rank, const int64_t *y, int64_t *sizes);
/* For an attribute that chooses the dtype of indices up to `most`. */
ftr_status check_index_dtype(const ftr_attr *attr, int64_t most);
