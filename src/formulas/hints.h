/* Hints to the compiler. */
#pragma once

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Built for the host and the device, and inlined so that constant arguments fold away. */
#ifdef __CUDACC__
#define FORMULA static __host__ __device__ __forceinline__
#else
#define FORMULA ALWAYS_INLINE
#endif
