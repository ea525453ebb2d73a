/* Passes over all of an operand's elements, on the kernel's own threads where it has them, so that
 * each part of the data stays in the cache of the core that works on it. */
#pragma once

#include "check/calls.h"

enum pass { PASS_FILL, PASS_FIND_FILL, PASS_FIND_NON_FINITE };

/* Returns whether a search found something. `piece_size` is as for pattern_may_survive. */
bool pass_over(const struct call *call, const struct operand *operand, enum pass pass,
               uint64_t pattern, int piece_size);
/* For a float operand after the kernel. The answer is kept. */
bool is_finite_now(const struct call *call, const struct operand *operand);

static inline bool holds_floats(const struct operand *operand) {
    return operand->layout && dtype_is_float((ftr_dtype)operand->layout->dtype);
}
