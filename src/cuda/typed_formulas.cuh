/* The formulas of one type behind names that C++ templates can call; a template for each_type.h. */
#include "formulas/elementwise.h"
#include "formulas/reducers.h"

template <> struct formulas_of<T_DTYPE> {
    using value = T;
    using wide = W;

    static __device__ __forceinline__ T evaluate(formula which, T x, T y) {
        switch (which) {
#define FORMULA_CASE(name, inputs)                                                                 \
    case FORMULA_##name:                                                                           \
        return FORMULA_CALL_##inputs(FN(name), x, y);
            NUMBER_FORMULAS(FORMULA_CASE)
#if T_IS_FLOAT
            FLOAT_FORMULAS(FORMULA_CASE)
#endif
        default:
            return x;
        }
    }

    static __device__ __forceinline__ W start(reducer which) {
        return FN(reduce_start)(which);
    }

    static __device__ __forceinline__ bool beats(reducer which, W x, W best) {
        return FN(reduce_beats)(which, x, best);
    }

    static __device__ __forceinline__ W combine(reducer which, W so_far, W x) {
        return FN(reduce_combine)(which, so_far, x);
    }
};
