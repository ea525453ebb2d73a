/* The primitives on the CPU, which the sim device runs too. */
#pragma once

#include "device/device.h"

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
