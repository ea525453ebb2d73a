/* What the parts of the CUDA back end share. All work goes to one stream on device 0. */
#pragma once

#include "device/backend.h"

#include <cuda_runtime.h>

constexpr int BLOCK_THREADS = 256;

extern cudaStream_t stream;
extern int multiprocessors;

/* FTR_OK, or the failure as this thread's last error. */
ftr_status cuda_check(cudaError_t error, const char *doing);
ftr_status cuda_allocate(void **memory, size_t bytes);
void cuda_release(void *memory);
/* Where kernels record the first bad index, in device memory. The next sync looks at it. */
bad_index *cuda_expect_bad_index();

ftr_status cuda_map(formula which, ftr_dtype compute, const loop *what);
ftr_status cuda_reduce(const reduction *what);
ftr_status cuda_take(const take *what);
ftr_status cuda_random(const random_stream *numbers, const loop *what);
ftr_status cuda_multiply(const product *what);
ftr_status cuda_factor_lu(const factoring *what);

inline ftr_status check_launch() {
    return cuda_check(cudaGetLastError(), "starting a kernel");
}

/* Kernels loop over the grid, so a limit on it loses nothing. */
inline unsigned blocks_for(int64_t threads) {
    int64_t blocks = (threads + BLOCK_THREADS - 1) / BLOCK_THREADS;
    return static_cast<unsigned>(blocks < 1 << 24 ? blocks : 1 << 24);
}

__device__ inline int64_t first_position() {
    return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

__device__ inline int64_t grid_size() {
    return static_cast<int64_t>(gridDim.x) * blockDim.x;
}

/* Every operand's address at one position. 32-bit division is several times faster. */
__device__ inline void locate(const loop &what, int64_t position, char *(&at)[LOOP_OPERANDS]) {
    for (int i = 0; i < LOOP_OPERANDS; i++)
        at[i] = what.data[i];
    for (int axis = what.rank - 1; axis >= 0; axis--) {
        int64_t size = what.axes[axis].size, outer = 0;
        if (axis > 0)
            outer = what.count <= UINT32_MAX
                        ? static_cast<uint32_t>(position) / static_cast<uint32_t>(size)
                        : position / size;
        for (int i = 0; i < LOOP_OPERANDS; i++)
            at[i] += (position - outer * size) * what.axes[axis].stride[i];
        position = outer;
    }
}

template <typename Value>
__device__ inline Value load_as(ftr_dtype as, ftr_dtype from, const void *at) {
    if (from == as)
        return *static_cast<const Value *>(at);
    Value value;
    convert_element(as, &value, from, at);
    return value;
}
