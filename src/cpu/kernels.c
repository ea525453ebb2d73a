#include "cpu/kernels.h"

/* glibc declares libmvec's vector forms only under -ffast-math, which would change results.
 * Clang finds them through -fveclib instead. */
#ifndef __clang__
#define VECTORISED __attribute__((simd("notinbranch")))
VECTORISED float expf(float), logf(float), tanhf(float);
VECTORISED double exp(double), log(double), tanh(double), cos(double);
#endif

/* Taking several vectors a turn, as clang would, leaves some to scalar code that rounds otherwise.
 */
#ifdef __clang__
#define VECTOR_AT_A_TIME _Pragma("clang loop vectorize(assume_safety) interleave_count(1)")
#else
#define VECTOR_AT_A_TIME _Pragma("omp simd")
#endif

#define TEMPLATE "cpu/typed_kernels.h"
#include "formulas/each_type.h"

ALWAYS_INLINE void convert(ftr_dtype to, char *restrict target, ftr_dtype from,
                           const char *restrict source, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        convert_element(to, target + i * dtype_size(to), from, source + i * dtype_size(from));
}

/* A macro cannot expand inside itself, so the inner list is EACH_DTYPE written out again. */
#define EACH_SOURCE(X, to)                                                                         \
    X(to, FTR_BOOL)                                                                                \
    X(to, FTR_I8)                                                                                  \
    X(to, FTR_I16)                                                                                 \
    X(to, FTR_I32)                                                                                 \
    X(to, FTR_I64)                                                                                 \
    X(to, FTR_U8)                                                                                  \
    X(to, FTR_U16)                                                                                 \
    X(to, FTR_U32)                                                                                 \
    X(to, FTR_U64)                                                                                 \
    X(to, FTR_F16)                                                                                 \
    X(to, FTR_BF16)                                                                                \
    X(to, FTR_F32)                                                                                 \
    X(to, FTR_F64)
#define CONVERTER(to, from)                                                                        \
    static void convert_##to##_##from(void *target, const void *source, int64_t count) {           \
        convert(to, target, from, source, count);                                                  \
    }
#define CONVERTER_ENTRY(to, from) [from] = convert_##to##_##from,
#define CONVERTERS_TO(to, name, size)                                                              \
    EACH_SOURCE(CONVERTER, to)                                                                     \
    static convert_kernel *const converters_##to[DTYPE_END] = {EACH_SOURCE(CONVERTER_ENTRY, to)};
EACH_DTYPE(CONVERTERS_TO)

static void draw(const struct random_stream *given, double *out, int64_t first, int64_t count) {
    enum { LANES = VECTOR_BYTES / sizeof(double) };
    const struct random_stream stream = *given;
    int64_t whole = (count + LANES - 1) / LANES * LANES;
    int64_t uniform = stream.distribution == RANDOM_UNIFORM ? whole : 0;
    VECTOR_AT_A_TIME
    for (int64_t i = 0; i < uniform; i++)
        out[i] = random_uniform(&stream, (uint64_t)(first + i));
    VECTOR_AT_A_TIME
    for (int64_t i = uniform; i < whole; i++)
        out[i] = random_normal(&stream, (uint64_t)(first + i));
}

#define TYPED_ENTRY(dtype, suffix) [dtype] = &typed##suffix,
#define CONVERTERS_ENTRY(to, name, size) [to] = converters_##to,
const struct kernels KERNELS = {
    .typed = {EACH_COMPUTE_TYPE(TYPED_ENTRY)},
    .convert = {EACH_DTYPE(CONVERTERS_ENTRY)},
    .random = draw,
};
