#include "ops/primitives.h"

#include "formulas/convert.h"
#include "formulas/indexing.h"

ftr_status copy_into(const ftr_call *call, const ftr_operand *to, const ftr_operand *from) {
    return apply(call, FORMULA_copy, to, from, NULL);
}

ftr_status reduce_into(const ftr_call *call, enum reducer reducer, const ftr_operand *out,
                       const ftr_operand *x, uint32_t axes) {
    struct reduction reduction;
    reduction.average = reducer == REDUCE_MEAN;
    reduction.reducer = reduction.average ? REDUCE_SUM : reducer;
    reduction.compute =
        reduction.average && !dtype_is_float(x->dtype) ? FTR_F64 : dtype_compute(x->dtype);
    loop_begin(&reduction.kept, out, x, NULL);
    loop_begin(&reduction.reduced, x, NULL, NULL);
    for (int axis = 0, out_axis = 0; axis < x->rank; axis++) {
        bool reduced = axes >> axis & 1;
        if (reduced)
            loop_add_axis(&reduction.reduced, x->shape[axis], x->strides[axis], 0, 0);
        else
            loop_add_axis(&reduction.kept, x->shape[axis], out->strides[out_axis], x->strides[axis],
                          0);
        out_axis += !reduced || out->rank == x->rank;
    }
    loop_simplify(&reduction.kept, 1);
    loop_simplify(&reduction.reduced, reducer_finds_index(reducer) ? KEEP_ORDER : 0);
    return out->count ? backend_of(call)->reduce(&reduction) : FTR_OK;
}

/* So that only the part of a table that is picked from needs to have been written. */
static void tell_reads(const struct take *take) {
    const struct loop *loop = &take->loop;
    for (int64_t at = 0; at < loop->count; at++) {
        int64_t index =
            scalar_load(loop->dtype[2], loop->data[2] + loop_offset(loop, 2, at)).integer;
        int64_t place = checked_index(index, loop->dtype[2], take->size, take->from_end);
        if (place >= 0)
            ftr_hook_op_read(0, loop_offset(loop, 1, at) + place * take->stride);
    }
}

ftr_status take_along(const ftr_call *call, struct take *take, const ftr_operand *table, int axis) {
    loop_simplify(&take->loop, 0);
    take->size = table->shape[axis];
    take->stride = table->strides[axis] * dtype_size(table->dtype);
    take->op = call->op->name;
    if (UNLIKELY(execution_of(call)->held[0].use & FTR_HOOK_TELL_READS) && table == call->in)
        tell_reads(take);
    return take->loop.count ? backend_of(call)->take(take) : FTR_OK;
}

bool broadcast_sizes(int x_rank, const int64_t *x, int y_rank, const int64_t *y, int64_t *sizes) {
    int rank = x_rank > y_rank ? x_rank : y_rank;
    for (int from_end = 1; from_end <= rank; from_end++) {
        int64_t a = from_end <= x_rank ? x[x_rank - from_end] : 1;
        int64_t b = from_end <= y_rank ? y[y_rank - from_end] : 1;
        if (a != b && a != 1 && b != 1)
            return false;
        sizes[rank - from_end] = a == 1 ? b : a;
    }
    return true;
}

ftr_status check_index_dtype(const ftr_attr *attr, int64_t most) {
    if (attr->integer == FTR_I64 || (attr->integer == FTR_I32 && most <= INT32_MAX))
        return FTR_OK;
    return ftr_fail(FTR_BAD_DTYPE, "attribute %s is %s, but must be i64%s", attr->name,
                    dtype_name((ftr_dtype)attr->integer), most <= INT32_MAX ? " or i32" : "");
}
