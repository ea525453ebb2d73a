/* Random numbers. Element i is a function of the key and i alone (SplitMix64, by Steele, Lea and
 * Flood), so every device, layout and number of threads draws the same stream. */
#pragma once

#include "formulas/convert.h"

enum distribution { RANDOM_UNIFORM, RANDOM_NORMAL };

struct random_stream {
    enum distribution distribution;
    uint64_t key;
    double shift, scale;
    double least, most; /* uniform: the output dtype's values that are nearest inside the range */
};

FORMULA uint64_t random_bits(uint64_t key, uint64_t position) {
    uint64_t bits = key + (position + 1) * 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

/* In [0, 1). */
FORMULA double random_fraction(uint64_t key, uint64_t position) {
    return (double)(int64_t)(random_bits(key, position) >> 11) * 0x1p-53;
}

FORMULA double random_uniform(const struct random_stream *stream, uint64_t i) {
    double value = stream->shift + stream->scale * random_fraction(stream->key, i);
    return value < stream->least ? stream->least : value < stream->most ? value : stream->most;
}

/* Box and Muller's method. */
FORMULA double random_normal(const struct random_stream *stream, uint64_t i) {
    double radius = sqrt(-2 * log(1 - random_fraction(stream->key, 2 * i)));
    double angle = 2 * M_PI * random_fraction(stream->key, 2 * i + 1);
    return stream->shift + stream->scale * radius * cos(angle);
}
