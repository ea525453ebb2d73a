/* What nvcc declares by itself, so that clang-tidy can parse the .cu files. See scripts/lint. */
#pragma once

#include <cmath>
#include <cstring>
#include <cuda_runtime.h>

#include <cublas_v2.h>
#include <cusolverDn.h>

#undef __global__
#undef __device__
#undef __host__
#undef __shared__
#undef __grid_constant__
#undef __forceinline__
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __grid_constant__
#define __forceinline__ inline
#define __CUDACC__

extern __device__ const uint3 threadIdx, blockIdx, blockDim, gridDim;
__device__ unsigned long long atomicCAS(unsigned long long *, unsigned long long,
                                        unsigned long long);
extern "C" cudaError_t cudaConfigureCall(dim3, dim3, size_t = 0, cudaStream_t = nullptr);
extern "C" unsigned __cudaPushCallConfiguration(dim3, dim3, size_t = 0, void * = nullptr);
__device__ void *memcpy(void *, const void *, size_t);
__device__ double sqrt(double), exp(double), log(double), tanh(double), cos(double), fabs(double);
__device__ float sqrtf(float), expf(float), logf(float), tanhf(float), fabsf(float);
