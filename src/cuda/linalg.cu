/* cuBLAS and cuSOLVER. Their handles are slow to make, so each waits for its first use. */
#include "cuda/cuda.cuh"
#include "formulas/indexing.h"

#include <algorithm>
#include <climits>
#include <cublas_v2.h>
#include <cusolverDn.h>

static ftr_status check(cublasStatus_t status) {
    if (status == CUBLAS_STATUS_SUCCESS)
        return FTR_OK;
    return ftr_fail(FTR_DEVICE_ERROR, "cuBLAS: %s", cublasGetStatusString(status));
}

static ftr_status check(cusolverStatus_t status) {
    if (status == CUSOLVER_STATUS_SUCCESS)
        return FTR_OK;
    return ftr_fail(FTR_DEVICE_ERROR, "cuSOLVER failed with status %d", static_cast<int>(status));
}

/* cuBLAS is column-major, so it is asked for the transpose of C, which is B' A'. */
template <typename Real, typename Gemm>
static ftr_status multiply(cublasHandle_t blas, Gemm gemm, const product &what) {
    const Real one = 1, zero = 0;
    const loop &batch = what.batch;
    const auto &run = batch.axes[batch.rank - 1];
    auto order = [&](int i) { return what.transposed[i] ? CUBLAS_OP_T : CUBLAS_OP_N; };
    auto stride = [&](int i) { return run.stride[i] / static_cast<int64_t>(sizeof(Real)); };
    ftr_status status = FTR_OK;
    for (int64_t first = 0, count; first < batch.count && status == FTR_OK; first += count) {
        auto at = [&](int i) {
            return reinterpret_cast<Real *>(batch.data[i] + loop_offset(&batch, i, first));
        };
        bool runs_forward = stride(0) >= 0 && stride(1) >= 0 && stride(2) >= 0;
        count = runs_forward ? std::min<int64_t>(run.size - first % run.size, INT_MAX) : 1;
        status = check(gemm(blas, order(2), order(1), what.n, what.m, what.k, &one, at(2),
                            what.leading[2], count > 1 ? stride(2) : 0, at(1), what.leading[1],
                            count > 1 ? stride(1) : 0, &zero, at(0), what.leading[0],
                            count > 1 ? stride(0) : 0, static_cast<int>(count)));
    }
    return status;
}

ftr_status cuda_multiply(const product *what) {
    static cublasHandle_t blas;
    if (!blas && (check(cublasCreate(&blas)) || check(cublasSetStream(blas, stream))))
        return ftr_last_status();
    return what->batch.dtype[0] == FTR_F32
               ? multiply<float>(blas, cublasSgemmStridedBatched, *what)
               : multiply<double>(blas, cublasDgemmStridedBatched, *what);
}

__global__ void make_permutations(const factoring what) {
    for (int64_t i = first_position(); i < what.count; i += grid_size())
        permutation_of_swaps(what.swaps + i * what.n, what.permutations + i * what.n, what.n);
}

template <typename Real, typename Measure, typename Factor>
static ftr_status factor(cusolverDnHandle_t solver, Measure measure, Factor getrf,
                         const factoring &what) {
    auto *matrices = reinterpret_cast<Real *>(what.matrices);
    int n = what.n, work_size = 0;
    void *work;
    if (check(measure(solver, n, n, matrices, n, &work_size)) ||
        cuda_allocate(&work, (static_cast<size_t>(work_size) + 1) * sizeof(Real)))
        return ftr_last_status();
    /* This would only say that U has a zero on its diagonal; the factors still hold. */
    auto *result = reinterpret_cast<int *>(static_cast<Real *>(work) + work_size);
    ftr_status status = FTR_OK;
    for (int64_t i = 0; i < what.count && status == FTR_OK; i++)
        status = check(getrf(solver, n, n, matrices + i * n * n, n, static_cast<Real *>(work),
                             what.swaps + i * n, result));
    cuda_release(work);
    if (status != FTR_OK)
        return status;
    make_permutations<<<blocks_for(what.count), BLOCK_THREADS, 0, stream>>>(what);
    return check_launch();
}

ftr_status cuda_factor_lu(const factoring *what) {
    static cusolverDnHandle_t solver;
    if (!solver && (check(cusolverDnCreate(&solver)) || check(cusolverDnSetStream(solver, stream))))
        return ftr_last_status();
    return what->dtype == FTR_F32
               ? factor<float>(solver, cusolverDnSgetrf_bufferSize, cusolverDnSgetrf, *what)
               : factor<double>(solver, cusolverDnDgetrf_bufferSize, cusolverDnDgetrf, *what);
}
