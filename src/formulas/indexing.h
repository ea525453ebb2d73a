/* Indices and pivots. */
#pragma once

#include "formulas/convert.h"

/* The place that an index means on an axis of this size, or -1 if it is out of range. */
FORMULA int64_t checked_index(int64_t index, ftr_dtype dtype, int64_t size, bool from_end) {
    if (index < 0 && from_end && dtype_is_signed(dtype))
        index += size;
    return index >= 0 && index < size ? index : -1;
}

/* LAPACK reports the row, from 1, that each step swapped in. */
FORMULA void permutation_of_swaps(const int32_t *swaps, int32_t *permutation, int32_t n) {
    for (int32_t i = 0; i < n; i++)
        permutation[i] = i;
    for (int32_t i = 0; i < n; i++) {
        /* A matrix with NaN can leave a swap unset. */
        int32_t other = swaps[i] > i && swaps[i] <= n ? swaps[i] - 1 : i, row = permutation[other];
        permutation[other] = permutation[i];
        permutation[i] = row;
    }
}
