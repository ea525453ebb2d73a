/* The kernels and shape rules that the op table names. */
#pragma once

#include <functrace.h>

typedef ftr_status op_function(const ftr_call *call);

op_function run_formula, shape_broadcast, run_copy, shape_cast, shape_assign;
op_function run_reduction, shape_reduction;
op_function run_softmax, shape_softmax, run_cross_entropy, shape_cross_entropy,
    run_cross_entropy_grad, shape_cross_entropy_grad;
op_function run_gather, shape_gather;
op_function run_random, shape_random;
op_function run_matmul, shape_matmul, run_lu, shape_lu;
