/* The map and reduce kernels of one type, as a template for each_type.h. */
#include "formulas/elementwise.h"
#include "formulas/reducers.h"

#define MAP_KERNEL(name, inputs)                                                                   \
    static void FN(map_##name)(void *out, const void *x, const void *y, int64_t count) {           \
        (void)y;                                                                                   \
        VECTOR_AT_A_TIME                                                                           \
        for (int64_t i = 0; i < count; i++)                                                        \
            ((T *)out)[i] = FORMULA_CALL_##inputs(FN(name), ((const T *)x)[i], ((const T *)y)[i]); \
    }
#define MAP_ENTRY(name, inputs) [FORMULA_##name] = FN(map_##name),
NUMBER_FORMULAS(MAP_KERNEL)
#if T_IS_FLOAT
FLOAT_FORMULAS(MAP_KERNEL)
#endif

ALWAYS_INLINE void FN(start)(enum reducer reducer, struct partials partials, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        ((W *)partials.values)[i] = FN(reduce_start)(reducer);
        if (reducer_finds_index(reducer))
            partials.positions[i] = 0;
    }
}

/* The lanes are fixed here, so that every instruction set adds in the same order. */
ALWAYS_INLINE W FN(reduce_run)(enum reducer reducer, const T *x, int64_t count) {
    enum { LANES = 32 };
    W result = FN(reduce_start)(reducer), lanes[LANES];
    int64_t at = 0;
    if (count >= LANES) {
        for (int i = 0; i < LANES; i++)
            lanes[i] = (W)x[i];
        for (at = LANES; at + LANES <= count; at += LANES)
#pragma omp simd
            for (int i = 0; i < LANES; i++)
                lanes[i] = FN(reduce_combine)(reducer, lanes[i], (W)x[at + i]);
        for (int i = 0; i < 8; i++)
            lanes[i] =
                FN(reduce_combine)(reducer, FN(reduce_combine)(reducer, lanes[i], lanes[i + 8]),
                                   FN(reduce_combine)(reducer, lanes[i + 16], lanes[i + 24]));
        for (int i = 0; i < 8; i++)
            result = FN(reduce_combine)(reducer, result, lanes[i]);
    }
    for (; at < count; at++)
        result = FN(reduce_combine)(reducer, result, (W)x[at]);
    return result;
}

ALWAYS_INLINE T FN(extreme)(enum reducer reducer, T x, T y) {
    return reducer_finds_largest(reducer) ? FN(maximum)(x, y) : FN(minimum)(x, y);
}

/* An extreme needs no wide type, and may see an element twice, so the last vector overlaps. */
ALWAYS_INLINE T FN(extreme_of_run)(enum reducer reducer, const T *x, int64_t count) {
    enum { LANES = 4 * VECTOR_BYTES / sizeof(T), FEW = 8 };
    T lanes[LANES];
    if (count >= LANES) {
        memcpy(lanes, x + count - LANES, sizeof lanes);
        for (int64_t at = 0; at + LANES < count; at += LANES) {
#pragma omp simd
            for (int i = 0; i < LANES; i++)
                lanes[i] = FN(extreme)(reducer, lanes[i], x[at + i]);
        }
#pragma GCC unroll 8
        for (int half = LANES / 2; half >= FEW; half /= 2)
#pragma omp simd
            for (int i = 0; i < half; i++)
                lanes[i] = FN(extreme)(reducer, lanes[i], lanes[half + i]);
        x = lanes;
        count = FEW;
    }
    T result = x[0];
    for (int64_t i = 1; i < count; i++)
        result = FN(extreme)(reducer, result, x[i]);
    return result;
}

/* `wanted` is among the elements; if it is NaN, any NaN matches. */
ALWAYS_INLINE int64_t FN(first_match)(const T *x, int64_t count, T wanted) {
    enum { LANES = 32 };
    int64_t at = 0;
    for (; at + LANES < count; at += LANES) {
        int matches = 0;
#pragma omp simd reduction(+ : matches)
        for (int i = 0; i < LANES; i++)
            matches += (x[at + i] == wanted) + IS_NAN(x[at + i]);
        if (matches)
            break;
    }
    while (at + 1 < count && x[at] != wanted && !IS_NAN(x[at]))
        at++;
    return at;
}

ALWAYS_INLINE void FN(absorb)(enum reducer reducer, W *value, int64_t *position, W x, int64_t at) {
    if (reducer_finds_index(reducer))
        *position = FN(reduce_beats)(reducer, x, *value) ? at : *position;
    *value = FN(reduce_combine)(reducer, *value, x);
}

ALWAYS_INLINE void FN(along)(enum reducer reducer, struct partials partials, const T *x,
                             int64_t count, int64_t position) {
    W result = reducer == REDUCE_SUM || reducer == REDUCE_PROD
                   ? FN(reduce_run)(reducer, x, count)
                   : (W)FN(extreme_of_run)(reducer, x, count);
    int64_t at = 0;
    if (reducer_finds_index(reducer) && FN(reduce_beats)(reducer, result, *(W *)partials.values))
        at = FN(first_match)(x, count, (T)result);
    FN(absorb)(reducer, partials.values, partials.positions, result, position + at);
}

ALWAYS_INLINE void FN(across)(enum reducer reducer, W *restrict values, int64_t *restrict positions,
                              const T *restrict x, int64_t count, int64_t position) {
    for (int64_t i = 0; i < count; i++)
        FN(absorb)(reducer, &values[i], &positions[i], (W)x[i], position);
}

ALWAYS_INLINE void FN(merge)(enum reducer reducer, struct partials partials, struct partials later,
                             int64_t count) {
    for (int64_t i = 0; i < count; i++)
        FN(absorb)
    (reducer, (W *)partials.values + i, partials.positions + i, ((W *)later.values)[i],
     reducer_finds_index(reducer) ? later.positions[i] : 0);
}

#define REDUCE_KERNELS(name)                                                                       \
    static void FN(start_##name)(struct partials p, int64_t count) {                               \
        FN(start)(REDUCE_##name, p, count);                                                        \
    }                                                                                              \
    static void FN(along_##name)(struct partials p, const void *x, int64_t count, int64_t at) {    \
        FN(along)(REDUCE_##name, p, x, count, at);                                                 \
    }                                                                                              \
    static void FN(across_##name)(struct partials p, const void *x, int64_t count, int64_t at) {   \
        FN(across)(REDUCE_##name, p.values, p.positions, x, count, at);                            \
    }                                                                                              \
    static void FN(merge_##name)(struct partials p, struct partials later, int64_t count) {        \
        FN(merge)(REDUCE_##name, p, later, count);                                                 \
    }
#define REDUCE_ENTRY(name)                                                                         \
    [REDUCE_##name] = {FN(start_##name), FN(along_##name), FN(across_##name), FN(merge_##name)},
REDUCER_KERNELS(REDUCE_KERNELS)

static const struct typed_kernels FN(typed) = {
#if T_IS_FLOAT
    .map = {NUMBER_FORMULAS(MAP_ENTRY) FLOAT_FORMULAS(MAP_ENTRY)},
#else
    .map = {NUMBER_FORMULAS(MAP_ENTRY)},
#endif
    .reduce = {REDUCER_KERNELS(REDUCE_ENTRY)},
};
