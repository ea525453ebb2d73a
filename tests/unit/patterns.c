/* The vector searches against a look at each element, at every alignment, length and place. */
#include "support.h"

#include "check/patterns.h"
#include "formulas/convert.h"

enum { LONGEST = 600 };
static _Alignas(64) char memory[64 + LONGEST + 64];
static unsigned seed = 1;

static uint64_t random_word(void) {
    return (uint64_t)rand_r(&seed) << 40 ^ (uint64_t)rand_r(&seed) << 20 ^ (uint64_t)rand_r(&seed);
}

TEST(a_fill_keeps_to_its_range_and_any_change_shows) {
    for (size_t size = 1; size <= LONGEST; size++) {
        char *start = memory + 1 + rand_r(&seed) % 63;
        uint64_t pattern = random_word() | 0x0101010101010101;
        memset(memory, 0, sizeof memory);
        pattern_fill(start, size, pattern);
        assert_true(!start[-1] && !start[size] && pattern_is_intact(start, size, pattern));
        for (size_t at = 0; at < size; at++) {
            assert_int_equal((uint8_t)start[at],
                             (uint8_t)(pattern >> (uintptr_t)(start + at) % 8 * 8));
            start[at] ^= 0x10;
            assert_false(pattern_is_intact(start, size, pattern));
            start[at] ^= 0x10;
        }
    }
}

TEST(one_element_of_the_fill_is_found_anywhere) {
    for (ftr_dtype dtype = FTR_BOOL; dtype <= FTR_F64; dtype++) {
        size_t each = (size_t)dtype_size(dtype);
        for (size_t size = each; size <= LONGEST; size += 7 * each) {
            char *start = memory + (size_t)rand_r(&seed) % 8 * each;
            uint64_t random = random_word(), first = fill_pattern(dtype, random, false);
            uint64_t second = fill_pattern(dtype, random, true);
            pattern_fill(start, size, second);
            for (size_t at = 0; at < size; at += each) {
                assert_false(pattern_may_survive(start, size, first, (int)each));
                pattern_fill(start + at, each, first);
                assert_true(pattern_may_survive(start, size, first, (int)each));
                assert_true(!dtype_is_float(dtype) ||
                            isnan(scalar_double(scalar_load(dtype, start + at))));
                pattern_fill(start + at, each, second);
            }
        }
    }
}

TEST(just_nans_and_infinities_are_not_finite) {
    for (ftr_dtype dtype = FTR_F16; dtype <= FTR_F64; dtype++) {
        size_t each = (size_t)dtype_size(dtype);
        int found = 0;
        for (int i = 0; i < 50000; i++) {
            size_t size = (1 + (size_t)rand_r(&seed) % (LONGEST / each)) * each;
            char *start = memory + each,
                 *element = start + (size_t)rand_r(&seed) % (size / each) * each;
            uint64_t bits = random_word() << 3 | random_word() << 1;
            memset(memory, 0xFF, sizeof memory);
            memset(start, 0x3C, size);
            memcpy(element, &bits, each);
            element[each - 1] |= 0x70;
            bool expected = !isfinite(scalar_double(scalar_load(dtype, element)));
            assert_int_equal(holds_non_finite(start, size, dtype), expected);
            found += expected;
        }
        assert_in_range(found, 1000, 49000);
        uint64_t poison = poison_pattern(dtype);
        assert_true(isnan(scalar_double(scalar_load(dtype, &poison))));
    }
}

int main(void) {
    patterns_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fill_keeps_to_its_range_and_any_change_shows),
        cmocka_unit_test(one_element_of_the_fill_is_found_anywhere),
        cmocka_unit_test(just_nans_and_infinities_are_not_finite)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
