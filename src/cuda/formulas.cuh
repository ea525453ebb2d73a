/* The shared formulas, by compute dtype. */
#pragma once

#include "cuda/cuda.cuh"

#include <type_traits>

template <ftr_dtype Compute> struct formulas_of;

#define TEMPLATE "cuda/typed_formulas.cuh"
#include "formulas/each_type.h"

/* Calls `launch` with the compute dtype as a compile-time constant. */
template <typename Launch> ftr_status with_compute_type(ftr_dtype compute, Launch launch) {
    switch (compute) {
#define TYPE_CASE(dtype, suffix)                                                                   \
    case dtype:                                                                                    \
        return launch(std::integral_constant<ftr_dtype, dtype>());
        EACH_COMPUTE_TYPE(TYPE_CASE)
    default:
        return ftr_fail(FTR_BAD_DTYPE, "cuda: nothing is computed in %s", dtype_name(compute));
    }
}
