/* The primitives on the CPU, which the sim device runs too. */
#pragma once

#include "device/backend.h"

ftr_status cpu_map(enum formula formula, ftr_dtype compute, const struct loop *loop);
ftr_status cpu_reduce(const struct reduction *reduction);
/* Fills in `bad`, if it is empty, and leaves the error to the caller. */
void cpu_take(const struct take *take, struct bad_index *bad);
ftr_status cpu_random(const struct random_stream *stream, const struct loop *loop);
ftr_status cpu_multiply(const struct product *product);
ftr_status cpu_factor_lu(const struct factoring *factoring);

/* Threads pay from this many bytes of plain output; docs/benchmarks.md has the measurement. */
#ifndef PARALLEL_BYTES
#define PARALLEL_BYTES (256 << 10)
#endif

typedef void range_work(const void *context, int64_t start, int64_t end);

/* Runs `work` over [0, count), in a range for each thread if `bytes` makes that worth while.
 * Ranges begin at multiples of `grain`. */
void parallel_for(int64_t count, int64_t grain, int64_t bytes, range_work *work,
                  const void *context);
