#include "check/patterns.h"

#include "check/peers.h"

#include <sys/platform/x86.h>

typedef uint64_t __attribute__((aligned(1), may_alias)) word;
typedef uint32_t __attribute__((aligned(1), may_alias)) half_word;

/* All three searches OR together ((word ^ flip) & mask) + add, and then test some bits. */
struct sieve {
    uint64_t flip, mask, add;
};

/* The loops over whole vectors, once for each instruction set. They return the bytes done. */
#define DEFINE_LOOPS(set, features, width)                                                         \
    typedef uint64_t __attribute__((vector_size(width), aligned(1), may_alias)) vector_##set;      \
    __attribute__((target(features))) UNSEEN_BY_SANITIZERS static size_t fill_##set(               \
        char *start, size_t size, uint64_t value) {                                                \
        _Pragma("GCC unroll 4") for (size_t i = 0; i < size / (width);                             \
                                     i++)((vector_##set *)start)[i] = (vector_##set){0} + value;   \
        return size / (width) * (width);                                                           \
    }                                                                                              \
    __attribute__((target(features))) UNSEEN_BY_SANITIZERS static size_t sift_##set(               \
        const char *start, size_t size, const struct sieve *sieve, uint64_t *found) {              \
        vector_##set even = {0}, odd = {0};                                                        \
        const vector_##set *at = (const vector_##set *)start;                                      \
        _Pragma("GCC unroll 2") for (size_t i = 0; i < size / (width) / 2; i++) {                  \
            even |= ((at[2 * i] ^ sieve->flip) & sieve->mask) + sieve->add;                        \
            odd |= ((at[2 * i + 1] ^ sieve->flip) & sieve->mask) + sieve->add;                     \
        }                                                                                          \
        even |= odd;                                                                               \
        for (int i = 0; i < (width) / 8; i++)                                                      \
            *found |= even[i];                                                                     \
        return size / (width) / 2 * 2 * (width);                                                   \
    }

DEFINE_LOOPS(sse2, "sse2", 16)
DEFINE_LOOPS(avx2, "avx2", 32)
DEFINE_LOOPS(avx512, "avx512f", 64)

static __typeof__(fill_sse2) *fill_vectors = fill_sse2;
static __typeof__(sift_sse2) *sift_vectors = sift_sse2;

void patterns_start(void) {
    bool avx2 = CPU_FEATURE_ACTIVE(AVX2), avx512 = avx2 && CPU_FEATURE_ACTIVE(AVX512F);
    fill_vectors = avx512 ? fill_avx512 : avx2 ? fill_avx2 : fill_sse2;
    sift_vectors = avx512 ? sift_avx512 : avx2 ? sift_avx2 : sift_sse2;
}

UNSEEN_BY_SANITIZERS void pattern_fill(char *start, size_t size, uint64_t pattern) {
    uint64_t value = pattern_from(start, pattern);
    size_t at = size >= 64 ? fill_vectors(start, size, value) : 0;
    for (; at + 8 <= size; at += 8)
        *(word *)(start + at) = value;
    if (size - at == 4)
        *(half_word *)(start + at) = (uint32_t)value;
    else
        for (; at < size; at++, value >>= 8)
            start[at] = (char)value;
}

/* A last, partial word is completed with `flip`, which adds nothing that a search tests. */
UNSEEN_BY_SANITIZERS static uint64_t sift(const char *start, size_t size, struct sieve sieve) {
    uint64_t found = 0, last = 0;
    size_t at = size >= 128 ? sift_vectors(start, size, &sieve, &found) : 0;
    for (; at + 8 <= size; at += 8)
        found |= ((*(const word *)(start + at) ^ sieve.flip) & sieve.mask) + sieve.add;
    for (unsigned shift = 0; at < size; at++, shift += 8)
        last |= (uint64_t)(uint8_t)((uint8_t)start[at] ^ sieve.flip >> shift) << shift;
    return found | ((last & sieve.mask) + sieve.add);
}

bool pattern_is_intact(const char *start, size_t size, uint64_t pattern) {
    return !sift(start, size, (struct sieve){pattern_from(start, pattern), UINT64_MAX, 0});
}

UNSEEN_BY_SANITIZERS bool pattern_holds_at(const char *at, size_t size, uint64_t pattern) {
    uint64_t value = pattern_from(at, pattern);
    for (size_t i = 0; i < size; i++, value >>= 8)
        if (at[i] != (char)value)
            return false;
    return true;
}

/* The lowest bit of each piece of a word. */
static uint64_t ones(int64_t piece_size) {
    static const uint64_t table[] = {0x0101010101010101, 0x0001000100010001, 0x0000000100000001, 1};
    return table[__builtin_ctzl((uint64_t)piece_size)];
}

static uint64_t top_bits(int64_t piece_size) {
    return ones(piece_size) << (8 * piece_size - 1);
}

/* Adding one carries into a piece's top bit only if all its other bits agree. */
bool pattern_may_survive(const char *start, size_t size, uint64_t pattern, int piece_size) {
    struct sieve sieve = {~pattern_from(start, pattern), ~top_bits(piece_size), ones(piece_size)};
    return sift(start, size, sieve) & top_bits(piece_size);
}

/* The lowest exponent bit of each element in a word. The highest fraction bit makes a NaN quiet. */
static uint64_t exponent_ones(ftr_dtype dtype) {
    int fraction_bits = dtype == FTR_F64 ? 52 : dtype == FTR_F32 ? 23 : dtype == FTR_F16 ? 10 : 7;
    return ones(dtype_size(dtype)) << fraction_bits;
}

static uint64_t exponent_bits(ftr_dtype dtype) {
    return top_bits(dtype_size(dtype)) - exponent_ones(dtype);
}

bool holds_non_finite(const char *start, size_t size, ftr_dtype dtype) {
    return sift(start, size, (struct sieve){0, exponent_bits(dtype), exponent_ones(dtype)}) &
           top_bits(dtype_size(dtype));
}

uint64_t poison_pattern(ftr_dtype dtype) {
    const uint64_t bytes = 0xDDDDDDDDDDDDDDDD;
    if (!dtype_is_float(dtype))
        return bytes;
    return (bytes | exponent_bits(dtype)) & ~(exponent_ones(dtype) >> 1);
}

/* The two lowest bits are fixed, to differ from the NaNs that processors make. */
uint64_t fill_pattern(ftr_dtype dtype, uint64_t random, bool second) {
    uint64_t bits = second ? ~random : random, lowest = ones(dtype_size(dtype));
    if (!dtype_is_float(dtype) && dtype_size(dtype) == 4) /* never a small number */
        return (bits & ~(lowest << 30)) | (~bits >> 1 & lowest << 30);
    if (!dtype_is_float(dtype))
        return bits;
    return (bits | exponent_bits(dtype) | exponent_ones(dtype) >> 1 | lowest) & ~(lowest << 1);
}
