#include "cpu/cpu.h"
#include "formulas/indexing.h"

#include <cblas.h>
#include <lapacke.h>

ftr_status cpu_multiply(const struct product *product) {
    const struct loop *batch = &product->batch;
    const int *leading = product->leading;
    enum CBLAS_TRANSPOSE a_order = product->transposed[1] ? CblasTrans : CblasNoTrans;
    enum CBLAS_TRANSPOSE b_order = product->transposed[2] ? CblasTrans : CblasNoTrans;
    for (int64_t i = 0; i < batch->count; i++) {
        void *c = batch->data[0] + loop_offset(batch, 0, i);
        const void *a = batch->data[1] + loop_offset(batch, 1, i);
        const void *b = batch->data[2] + loop_offset(batch, 2, i);
        if (batch->dtype[0] == FTR_F32)
            cblas_sgemm(CblasRowMajor, a_order, b_order, product->m, product->n, product->k, 1, a,
                        leading[1], b, leading[2], 0, c, leading[0]);
        else
            cblas_dgemm(CblasRowMajor, a_order, b_order, product->m, product->n, product->k, 1, a,
                        leading[1], b, leading[2], 0, c, leading[0]);
    }
    return FTR_OK;
}

/* A positive result only says that U has a zero on its diagonal; the factors still hold. */
ftr_status cpu_factor_lu(const struct factoring *factoring) {
    int n = factoring->n;
    for (int64_t i = 0; i < factoring->count; i++) {
        void *matrix = factoring->matrices + i * n * n * dtype_size(factoring->dtype);
        int32_t *swaps = factoring->swaps + i * n;
        int result = factoring->dtype == FTR_F32
                         ? LAPACKE_sgetrf_work(LAPACK_COL_MAJOR, n, n, matrix, n, swaps)
                         : LAPACKE_dgetrf_work(LAPACK_COL_MAJOR, n, n, matrix, n, swaps);
        if (result < 0)
            return ftr_fail(FTR_OP_FAILED, "lu: LAPACK refused its argument %d", -result);
        permutation_of_swaps(swaps, factoring->permutations + i * n, n);
    }
    return FTR_OK;
}
