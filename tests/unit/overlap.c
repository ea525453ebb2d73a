/* The overlap test against counting each byte. */
#include "support.h"

#include <functrace/hooks.h>

enum { MEMORY = 8192, RANK = 3 };
static char memory[MEMORY];

struct view {
    ftr_operand operand;
    int64_t shape[RANK], strides[RANK];
};

static void make_up(struct view *view, unsigned *seed) {
    ftr_dtype dtype = (ftr_dtype)(FTR_I8 + rand_r(seed) % 4);
    view->operand = (ftr_operand){.data = memory + MEMORY / 2 +
                                          (size_t)(rand_r(seed) % 24) * ftr_dtype_size(dtype),
                                  .dtype = dtype,
                                  .rank = rand_r(seed) % (RANK + 1),
                                  .shape = view->shape,
                                  .strides = view->strides};
    for (int axis = 0; axis < RANK; axis++) {
        view->shape[axis] = rand_r(seed) % 20 ? 1 + rand_r(seed) % 5 : 0;
        view->strides[axis] = rand_r(seed) % 41 - 20;
    }
}

static void count_bytes(const ftr_operand *view, int axis, const char *at, int *uses) {
    int64_t size = (int64_t)ftr_dtype_size(view->dtype);
    for (int64_t i = 0; i < (axis == view->rank ? size : view->shape[axis]); i++) {
        if (axis == view->rank)
            uses[at + i - memory]++;
        else
            count_bytes(view, axis + 1, at + i * view->strides[axis] * size, uses);
    }
}

TEST(overlap_is_exact) {
    unsigned seed = 1;
    int shared_cases = 0, repeating_cases = 0;
    for (int i = 0; i < 20000; i++) {
        struct view a, b;
        make_up(&a, &seed);
        make_up(&b, &seed);
        int in_a[MEMORY] = {0}, in_b[MEMORY] = {0};
        count_bytes(&a.operand, 0, a.operand.data, in_a);
        count_bytes(&b.operand, 0, b.operand.data, in_b);
        bool shared = false, repeats = false;
        for (int at = 0; at < MEMORY; at++) {
            shared |= in_a[at] && in_b[at];
            repeats |= in_a[at] > 1;
        }
        assert_int_equal(ftr_hook_overlap(&a.operand, &b.operand), shared);
        assert_int_equal(ftr_hook_overlap(&a.operand, NULL), repeats);
        shared_cases += shared;
        repeating_cases += repeats;
    }
    assert_in_range(shared_cases, 2000, 18000);
    assert_in_range(repeating_cases, 1000, 19000);
}

TEST(large_interleaved_views_do_not_overlap) {
    const int64_t shape[] = {3000000, 5000000}, strides[] = {10000001, 2};
    ftr_operand even = {memory, FTR_F32, 2, shape, strides, .count = 0}, odd = even;
    odd.data = memory + sizeof(float);
    assert_false(ftr_hook_overlap(&even, &odd));
    assert_false(ftr_hook_overlap(&even, NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(overlap_is_exact),
                                       cmocka_unit_test(large_interleaved_views_do_not_overlap)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
