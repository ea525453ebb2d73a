/* Matrix products and factorisations. Operands that BLAS or LAPACK cannot take as they lie, and
 * 16-bit floats, go through temporaries. */
#include "formulas/text.h"
#include "ops/primitives.h"

#include <limits.h>

/* An operand with at least two axes, which owns its sizes and strides. */
struct matrices {
    ftr_operand view;
    int64_t sizes[FTR_MAX_RANK + 2], strides[FTR_MAX_RANK + 2];
};

/* Restores the axes that a vector operand leaves out, with size 1. */
static void as_matrices(struct matrices *result, const ftr_operand *operand, bool has_rows,
                        bool has_columns) {
    int rank = operand->rank + !has_rows + !has_columns;
    for (int axis = 0, from = 0; axis < rank; axis++) {
        bool added = (axis == rank - 2 && !has_rows) || (axis == rank - 1 && !has_columns);
        result->sizes[axis] = added ? 1 : operand->shape[from];
        result->strides[axis] = added ? 0 : operand->strides[from++];
    }
    result->view = *operand;
    result->view.rank = rank;
    result->view.shape = result->sizes;
    result->view.strides = result->strides;
}

static int64_t rows(const ftr_operand *matrix) {
    return matrix->shape[matrix->rank - 2];
}

static int64_t columns(const ftr_operand *matrix) {
    return matrix->shape[matrix->rank - 1];
}

static ftr_status refuse_shapes(const ftr_call *call, ftr_status status, const char *reason) {
    return ftr_fail(status, "cannot multiply shapes %s and %s: %s",
                    SHAPE_TEXT(call->in[0].rank, call->in[0].shape),
                    SHAPE_TEXT(call->in[1].rank, call->in[1].shape), reason);
}

ftr_status shape_matmul(const ftr_call *call) {
    const ftr_operand *x = &call->in[0], *y = &call->in[1];
    if (!x->rank || !y->rank)
        return refuse_shapes(call, FTR_BAD_SHAPE, "each needs at least one axis");
    struct matrices a, b;
    as_matrices(&a, x, x->rank > 1, true);
    as_matrices(&b, y, true, y->rank > 1);
    if (columns(&a.view) != rows(&b.view))
        return refuse_shapes(call, FTR_BAD_SHAPE, "the inner sizes differ");
    if (rows(&a.view) > INT_MAX || columns(&a.view) > INT_MAX || columns(&b.view) > INT_MAX)
        return refuse_shapes(call, FTR_TOO_LARGE, "BLAS takes sizes under 2^31");
    int64_t sizes[FTR_MAX_RANK];
    if (!broadcast_sizes(a.view.rank - 2, a.sizes, b.view.rank - 2, b.sizes, sizes))
        return refuse_shapes(call, FTR_BAD_SHAPE, "the leading axes do not broadcast");
    int rank = (a.view.rank > b.view.rank ? a.view.rank : b.view.rank) - 2;
    if (x->rank > 1)
        sizes[rank++] = rows(&a.view);
    if (y->rank > 1)
        sizes[rank++] = columns(&b.view);
    return ftr_call_output(call, 0, x->dtype, rank, sizes);
}

/* The distance between lines of `length` adjacent elements, or 0 if BLAS cannot take it. */
static int leading_size(int64_t lines, int64_t line_stride, int64_t length, int64_t stride) {
    int64_t leading = lines == 1 ? length : line_stride;
    return (length == 1 || stride == 1) && leading >= length && leading <= INT_MAX ? (int)leading
                                                                                   : 0;
}

static bool fits_blas(struct product *product, int operand, const ftr_operand *matrix) {
    const int64_t *strides = matrix->strides + matrix->rank - 2;
    int *leading = &product->leading[operand];
    *leading = leading_size(rows(matrix), strides[0], columns(matrix), strides[1]);
    product->transposed[operand] = !*leading && operand > 0;
    if (product->transposed[operand])
        *leading = leading_size(columns(matrix), strides[1], rows(matrix), strides[0]);
    return *leading && matrix->dtype == dtype_compute(matrix->dtype);
}

ftr_status run_matmul(const ftr_call *call) {
    const ftr_operand *x = &call->in[0], *y = &call->in[1];
    if (!call->out->count || !x->count)
        return apply(call, FORMULA_zero, call->out, call->out, NULL);
    struct matrices given[LOOP_OPERANDS];
    as_matrices(&given[0], call->out, x->rank > 1, y->rank > 1);
    as_matrices(&given[1], x, x->rank > 1, true);
    as_matrices(&given[2], y, true, y->rank > 1);

    struct product product;
    ftr_operand used[LOOP_OPERANDS];
    for (int i = 0; i < LOOP_OPERANDS; i++) {
        const ftr_operand *view = &given[i].view;
        used[i] = *view;
        if (fits_blas(&product, i, view))
            continue;
        TRY(ftr_call_temporary(call, dtype_compute(view->dtype), view->rank, view->shape,
                               &used[i]));
        if (i > 0)
            TRY(copy_into(call, &used[i], view));
        fits_blas(&product, i, &used[i]);
    }
    product.m = (int)rows(&used[0]);
    product.n = (int)columns(&used[0]);
    product.k = (int)columns(&used[1]);
    loop_begin(&product.batch, &used[0], &used[1], &used[2]);
    for (int from_end = used[0].rank; from_end > 2; from_end--)
        loop_add_axis(&product.batch, used[0].shape[used[0].rank - from_end],
                      stride_from_end(&used[0], from_end), stride_from_end(&used[1], from_end),
                      stride_from_end(&used[2], from_end));
    loop_simplify(&product.batch, 0);
    TRY(backend_of(call)->multiply(&product));
    return used[0].data == call->out->data ? FTR_OK : copy_into(call, &given[0].view, &used[0]);
}

ftr_status shape_lu(const ftr_call *call) {
    const ftr_operand *a = call->in;
    if (a->rank < 2 || rows(a) != columns(a))
        return ftr_fail(FTR_BAD_SHAPE, "shape %s does not end in a square matrix",
                        SHAPE_TEXT(a->rank, a->shape));
    TRY(check_index_dtype(&call->attrs[0], rows(a)));
    TRY(call_output_like(call, 0, 0));
    return ftr_call_output(call, 1, (ftr_dtype)call->attrs[0].integer, a->rank - 1, a->shape);
}

ftr_status run_lu(const ftr_call *call) {
    const ftr_operand *a = call->in;
    if (!a->count)
        return FTR_OK;
    ftr_operand work, swaps, permutations;
    TRY(ftr_call_temporary(call, dtype_compute(a->dtype), a->rank, a->shape, &work));
    TRY(ftr_call_temporary(call, FTR_I32, a->rank - 1, a->shape, &swaps));
    TRY(ftr_call_temporary(call, FTR_I32, a->rank - 1, a->shape, &permutations));
    struct matrices column_major;
    as_matrices(&column_major, &work, true, true);
    column_major.strides[a->rank - 2] = 1;
    column_major.strides[a->rank - 1] = rows(a);
    column_major.view.dense = false;

    TRY(copy_into(call, &column_major.view, a));
    TRY(backend_of(call)->factor_lu(&(struct factoring){work.dtype, work.data, swaps.data,
                                                        permutations.data, (int)rows(a),
                                                        swaps.count / rows(a)}));
    TRY(copy_into(call, &call->out[0], &column_major.view));
    return copy_into(call, &call->out[1], &permutations);
}
