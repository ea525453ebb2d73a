/* Filling memory with an 8-byte pattern, and searching it. A pattern's first byte belongs at
 * addresses that are multiples of 8, so any part of a filled range can be checked alone. */
#pragma once

#include "formulas/dtype.h"

void patterns_start(void);
void pattern_fill(char *start, size_t size, uint64_t pattern);
bool pattern_is_intact(const char *start, size_t size, uint64_t pattern);
/* Never misses a piece of `piece_size` bytes that holds the pattern, counting pieces from `start`.
 * It may also say so of one that differs in its top bit. */
bool pattern_may_survive(const char *start, size_t size, uint64_t pattern, int piece_size);
/* For whole elements of a float dtype. */
bool holds_non_finite(const char *start, size_t size, ftr_dtype dtype);
/* Whether the `size` bytes, at most 8, at an address hold the pattern. */
bool pattern_holds_at(const char *at, size_t size, uint64_t pattern);

/* What freed memory is filled with. For floats it is a signalling NaN, which shows in any result
 * and which arithmetic cannot leave as it was. */
uint64_t poison_pattern(ftr_dtype dtype);
/* Two patterns from one random number, which differ in every element. For floats they are quiet
 * NaNs, so one search finds both what is unwritten and what is not finite, and an op that adds to
 * its output leaves them as they were. */
uint64_t fill_pattern(ftr_dtype dtype, uint64_t random, bool second);

static inline uint64_t pattern_from(const char *address, uint64_t pattern) {
    unsigned shift = (uintptr_t)address % 8 * 8;
    return pattern >> shift | pattern << (-shift & 63);
}

/* The pattern that, at an address, goes on where `done` bytes of this one left off. Without that,
 * each element of a column could get the same bits, and eight of them be no surer than one. */
static inline uint64_t pattern_continued(uint64_t pattern, int64_t done, const char *address) {
    return pattern_from((const char *)((uintptr_t)done - (uintptr_t)address), pattern);
}
