/* The formulas that the back ends build kernels from. */
#pragma once

#include "formulas/convert.h"

/* X(name, inputs). Each is a function in elementwise.h. */
#define NUMBER_FORMULAS(X)                                                                         \
    X(copy, 1)                                                                                     \
    X(add, 2)                                                                                      \
    X(subtract, 2)                                                                                 \
    X(multiply, 2)                                                                                 \
    X(maximum, 2)                                                                                  \
    X(minimum, 2)                                                                                  \
    X(negative, 1)                                                                                 \
    X(abs, 1)                                                                                      \
    X(relu, 1)

#define FLOAT_FORMULAS(X)                                                                          \
    X(divide, 2)                                                                                   \
    X(sqrt, 1)                                                                                     \
    X(exp, 1)                                                                                      \
    X(log, 1)                                                                                      \
    X(tanh, 1)                                                                                     \
    X(sigmoid, 1)                                                                                  \
    X(relu_bp, 2)                                                                                  \
    X(zero, 1)                                                                                     \
    X(less_one, 1)                                                                                 \
    X(exp_of_difference, 2)                                                                        \
    X(log_plus, 2)

/* Calls a formula with as many of x and y as it takes. */
#define FORMULA_CALL_1(function, x, y) function(x)
#define FORMULA_CALL_2(function, x, y) function(x, y)

#define FORMULA_NUMBER(name, inputs) FORMULA_##name,
enum formula { NUMBER_FORMULAS(FORMULA_NUMBER) FLOAT_FORMULAS(FORMULA_NUMBER) FORMULA_END };
#undef FORMULA_NUMBER

/* The mean has no kernel: it is a sum in f64, divided at the end. */
#define REDUCER_KERNELS(X) X(SUM) X(PROD) X(MAX) X(MIN) X(ARGMAX) X(ARGMIN)

#define REDUCER_NUMBER(name) REDUCE_##name,
enum reducer { REDUCER_KERNELS(REDUCER_NUMBER) REDUCE_MEAN };
#undef REDUCER_NUMBER

FORMULA bool reducer_finds_index(enum reducer reducer) {
    return reducer == REDUCE_ARGMAX || reducer == REDUCE_ARGMIN;
}

FORMULA bool reducer_finds_largest(enum reducer reducer) {
    return reducer == REDUCE_MAX || reducer == REDUCE_ARGMAX;
}
