#include "support.h"

#include <functrace/hooks.h>
#include <stdio.h>

static bool is_live(ftr_array array) {
    ftr_hook_entry *entry = ftr_hook_try_pin(array);
    if (entry)
        ftr_hook_unpin(entry);
    return entry != NULL;
}

TEST(every_dtype_and_rank_is_aligned) {
    int64_t shape[FTR_MAX_RANK];
    for (int axis = 0; axis < FTR_MAX_RANK; axis++)
        shape[axis] = axis % 4 == 0 ? 3 : 1;
    for (ftr_dtype dtype = FTR_BOOL; dtype <= FTR_F64; dtype++) {
        for (int rank = 0; rank <= FTR_MAX_RANK; rank++) {
            ftr_array array = ftr_array_new(dtype, rank, shape);
            ftr_operand about;
            assert_ok(ftr_array_describe(array, &about));
            assert_int_equal(about.rank, rank);
            assert_int_equal(about.dtype, dtype);
            assert_int_equal((uintptr_t)ftr_array_write(array) % 64, 0);
            assert_int_equal((uintptr_t)ftr_array_read(array) % 64, 0);
        }
    }
}

TEST(empty_arrays_have_pointers) {
    assert_non_null(ftr_array_read(ftr_array_new(FTR_F32, SIZES(3, 0))));
    assert_non_null(ftr_array_write(ftr_array_wrap(NULL, FTR_F32, SIZES(0))));
}

TEST(bad_arrays_are_refused) {
    const int64_t ones[FTR_MAX_RANK + 1] = {1};
    assert_no_array(ftr_array_new((ftr_dtype)0, SIZES(1)), FTR_BAD_DTYPE, "0 is not a dtype");
    assert_no_array(ftr_array_new((ftr_dtype)15, SIZES(1)), FTR_BAD_DTYPE, "15 is not a dtype");
    assert_no_array(ftr_array_new(FTR_F32, -1, ones), FTR_BAD_SHAPE, "rank -1");
    assert_no_array(ftr_array_new(FTR_F32, 33, ones), FTR_BAD_SHAPE, "rank 33");
    assert_no_array(ftr_array_new(FTR_F32, 2, NULL), FTR_BAD_SHAPE, "NULL");
    assert_no_array(ftr_array_new(FTR_F32, SIZES(2, -3)), FTR_BAD_SHAPE, "[2, -3]");
    assert_no_array(ftr_array_new(FTR_F64, SIZES(INT64_MAX, 2)), FTR_TOO_LARGE, "2^56");
    assert_no_array(ftr_array_new(FTR_U8, SIZES(1L << 32, 1L << 32)), FTR_TOO_LARGE, "2^56");
    assert_no_array(ftr_array_new(FTR_U8, SIZES(0, 1L << 40, 1L << 40)), FTR_TOO_LARGE, "2^56");
    assert_no_array(ftr_array_new(FTR_U8, SIZES(1L << 50)), FTR_OUT_OF_MEMORY, "no host memory");
    assert_no_array(ftr_array_from(NULL, FTR_F32, SIZES(1)), FTR_INVALID_ARGUMENT, "NULL");
    assert_no_array(ftr_array_wrap(NULL, FTR_F32, SIZES(1)), FTR_INVALID_ARGUMENT, "NULL");
    assert_no_array(ftr_array_wrap((char *)ones + 1, FTR_F32, SIZES(1)), FTR_INVALID_ARGUMENT,
                    "not aligned");
    assert_no_array(ftr_array_wrap_strided((void *)ones, FTR_F32, SIZES(3), &(int64_t){INT64_MIN}),
                    FTR_TOO_LARGE, "2^56");
}

TEST(bad_views_are_refused) {
    ftr_array x = counting(SIZES(2, 3));
    assert_no_array(ftr_array_slice(x, 2, 0, 1, 1), FTR_BAD_AXIS, "no axis 2");
    assert_no_array(ftr_array_slice(x, -3, 0, 1, 1), FTR_BAD_AXIS, "no axis -3");
    assert_no_array(ftr_array_slice(x, 0, 0, 1, 0), FTR_INVALID_ARGUMENT, "step is 0");
    assert_no_array(ftr_array_transpose(x, (int[]){1, -1}), FTR_BAD_AXIS, "twice");
    assert_no_array(ftr_array_reshape(x, SIZES(4, -1)), FTR_BAD_SHAPE, "elements differ");
    assert_no_array(ftr_array_reshape(x, SIZES(-1, -1)), FTR_BAD_SHAPE, "only one size");
    assert_no_array(ftr_array_reshape(x, SIZES(INT64_MAX, 4)), FTR_BAD_SHAPE, "overflow");
    assert_no_array(ftr_array_reshape(ftr_array_transpose(x, NULL), SIZES(6)), FTR_BAD_SHAPE,
                    "copy");
    assert_no_array(ftr_array_broadcast(x, SIZES(4, 3)), FTR_BAD_SHAPE, "size 1");
    assert_no_array(ftr_array_broadcast(x, SIZES(3)), FTR_BAD_SHAPE, "drop axes");
    assert_no_array(ftr_array_broadcast(x, SIZES(1L << 60, 2, 3)), FTR_TOO_LARGE, "2^56");
}

TEST(made_up_ids_get_a_status) {
    const uint64_t ids[] = {4096,
                            4097,
                            1U << 20 | 4000,
                            1U << 26 | 4096,
                            (uint64_t)1 << 53 | 1,
                            UINT64_MAX,
                            0xDEADBEEFDEADBEEFU};
    ftr_array x = counting(SIZES(2));
    for (size_t i = 0; i < sizeof ids / sizeof *ids; i++) {
        ftr_array made_up = {ids[i]};
        assert_null(ftr_array_read(made_up));
        assert_failed(FTR_BAD_ID, "not an array's id");
        assert_no_array(ftr_add(x, made_up), FTR_BAD_ID, "add: input 1");
        assert_refused(ftr_array_free(made_up), FTR_BAD_ID, "not an array's id");
    }
}

TEST(id_zero_passes_through_and_keeps_the_error) {
    ftr_array none = ftr_array_new(FTR_F32, SIZES(-1)), x = counting(SIZES(2)), out = {0};
    assert_int_equal(ftr_exp(ftr_add(x, ftr_array_slice(none, 0, 0, 1, 1))).id, 0);
    assert_int_equal(ftr_workspace_keep(ftr_array_label(none, "none")).id, 0);
    assert_null(ftr_array_read(none));
    assert_int_equal(ftr_op_run("exp", &none, 1, &out, 1, NULL), FTR_BAD_SHAPE);
    assert_ok(ftr_array_free(none));
    assert_failed(FTR_BAD_SHAPE, "ftr_array_new: shape [-1]");
}

TEST(a_view_keeps_its_buffer) {
    ftr_array base = counting(SIZES(100)), view = ftr_array_slice(base, 0, 99, 96, -1);
    assert_ok(ftr_array_free(base));
    for (int i = 0; i < 100; i++)
        memset(ftr_array_write(ftr_array_new(FTR_F32, SIZES(100))), 0xFF, 400);
    assert_floats(view, 99, 98, 97);
}

TEST(ids_are_never_reused) {
    enum { COUNT = 3000 };
    static uint64_t seen[COUNT];
    for (int i = 0; i < COUNT; i++) {
        ftr_array array = ftr_array_new(FTR_U8, 0, NULL);
        seen[i] = array.id;
        assert_in_range(array.id, 1, ((uint64_t)1 << 53) - 1);
        assert_ok(ftr_array_free(array));
        for (int j = 0; j < i; j++)
            assert_true(seen[j] != seen[i]);
    }
}

TEST(equal_shapes_share_a_record) {
    ftr_operand a, b, c;
    assert_ok(ftr_array_describe(counting(SIZES(5, 7)), &a));
    for (int64_t size = 0; size < 2000; size++) /* pushes it out of this thread's cache */
        ftr_array_free(ftr_array_new(FTR_I8, SIZES(size)));
    assert_ok(ftr_array_describe(ftr_array_reshape(counting(SIZES(35)), SIZES(5, 7)), &b));
    assert_ok(ftr_array_describe(ftr_array_transpose(counting(SIZES(7, 5)), NULL), &c));
    assert_ptr_equal(a.shape, b.shape);
    assert_ptr_not_equal(a.shape, c.shape);
}

TEST(constants_cannot_be_written) {
    ftr_array constant = ftr_array_constant((float[]){1, 2}, FTR_F32, SIZES(2));
    ftr_array view = ftr_array_slice(constant, 0, 0, 2, 1);
    assert_null(ftr_array_write(view));
    assert_failed(FTR_READ_ONLY, "constant");
    assert_refused(run_into("add", view, view, view), FTR_READ_ONLY, "output 0 is a constant");
    assert_floats(ftr_add(constant, view), 2, 4);
}

static ftr_status free_the_input(const ftr_call *call) {
    return ftr_array_free(call->in->array);
}

TEST(a_constant_in_use_is_not_freed) {
    assert_ok(ftr_op_register(&(ftr_op){.name = "free_it", .inputs = 1, .cpu = free_the_input}));
    ftr_array constant = ftr_array_constant((float[]){1, 2}, FTR_F32, SIZES(2));
    assert_refused(ftr_op_run("free_it", &constant, 1, NULL, 0, NULL), FTR_IN_USE, "not freed");
    ftr_array view = ftr_array_slice(constant, 0, 1, 2, 1);
    assert_refused(ftr_array_free(constant), FTR_IN_USE, "not freed");
    assert_floats(constant, 1, 2);
    assert_ok(ftr_array_free(view));
    assert_ok(ftr_array_free(constant));
}

TEST(workspaces_free_what_was_made_in_them) {
    ftr_array before = counting(SIZES(2));
    assert_ok(ftr_workspace_open());
    ftr_array outer = counting(SIZES(2)), freed_by_hand = counting(SIZES(2));
    assert_ok(ftr_workspace_open());
    ftr_array inner = ftr_add(outer, outer), view = ftr_array_transpose(before, NULL);
    ftr_array kept = ftr_workspace_keep(ftr_exp(inner));
    ftr_array constant = ftr_array_constant(&(float){1}, FTR_F32, 0, NULL);
    for (int i = 0; i < 1000; i++)
        ftr_array_free(counting(SIZES(1)));
    assert_ok(ftr_array_free(freed_by_hand));
    assert_ok(ftr_workspace_close());
    assert_false(is_live(inner) || is_live(view));
    assert_true(is_live(kept) && is_live(outer));
    assert_ok(ftr_workspace_close());
    assert_false(is_live(kept) || is_live(outer));
    assert_true(is_live(before) && is_live(constant));
    assert_ok(ftr_last_status());
}

TEST(nesting_has_limits) {
    int depth = 0;
    assert_refused(ftr_workspace_close(), FTR_INVALID_ARGUMENT, "none open");
    for (; ftr_workspace_open() == FTR_OK; depth++)
        continue;
    assert_failed(FTR_TOO_LARGE, "256 deep");
    while (depth--)
        assert_ok(ftr_workspace_close());

    assert_refused(ftr_scope_pop(), FTR_INVALID_ARGUMENT, "no scope");
    for (depth = 0; ftr_scope_push("a") == FTR_OK; depth++)
        continue;
    assert_failed(FTR_TOO_LARGE, "128 deep");
    while (depth--)
        assert_ok(ftr_scope_pop());
    char name[FTR_MAX_NAME + 2] = "";
    memset(name, 'x', FTR_MAX_NAME + 1);
    assert_refused(ftr_scope_push(name), FTR_TOO_LARGE, "1023 bytes");
    assert_ok(ftr_scope_push(name + 1));
    assert_refused(ftr_scope_push(""), FTR_TOO_LARGE, "1023 bytes");
    assert_ok(ftr_scope_pop());
}

static void assert_printed(ftr_array array, const char *expected) {
    char text[1024] = "";
    FILE *stream = fmemopen(text, sizeof text, "w");
    assert_ok(ftr_array_print(array, stream));
    fclose(stream);
    assert_string_equal(text, expected);
}

TEST(printing) {
    assert_printed(ftr_array_scalar(FTR_F16, 0.1), "f16[]\n0.1\n");
    assert_printed(ftr_array_scalar(FTR_U64, 1e30), "u64[]\n18446744073709551615\n");
    assert_printed(ftr_array_new(FTR_I8, SIZES(2, 0)), "i8[2, 0]\n[]\n");
    assert_printed(ftr_array_from((bool[]){true, false}, FTR_BOOL, SIZES(2)),
                   "bool[2]\n[ true, false]\n");
    assert_printed(ftr_array_transpose(counting(SIZES(6, 2)), NULL),
                   "f32[2, 6]\n[[ 0,  2,  4,  6,  8, 10],\n [ 1,  3,  5,  7,  9, 11]]\n");
    assert_printed(counting(SIZES(1001)), "f32[1001]\n[   0,    1,    2, ...,  998,  999, 1000]\n");
}

TEST(options_are_fixed_once_tracing_starts) {
    assert_refused(ftr_option_set("level", "full"), FTR_INVALID_ARGUMENT, "before the first array");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_WORKSPACE(every_dtype_and_rank_is_aligned),
        IN_WORKSPACE(empty_arrays_have_pointers),
        IN_WORKSPACE(bad_arrays_are_refused),
        IN_WORKSPACE(bad_views_are_refused),
        IN_WORKSPACE(made_up_ids_get_a_status),
        IN_WORKSPACE(id_zero_passes_through_and_keeps_the_error),
        IN_WORKSPACE(a_view_keeps_its_buffer),
        IN_WORKSPACE(ids_are_never_reused),
        IN_WORKSPACE(equal_shapes_share_a_record),
        IN_WORKSPACE(constants_cannot_be_written),
        IN_WORKSPACE(a_constant_in_use_is_not_freed),
        IN_WORKSPACE(workspaces_free_what_was_made_in_them),
        cmocka_unit_test(nesting_has_limits),
        IN_WORKSPACE(printing),
        IN_WORKSPACE(options_are_fixed_once_tracing_starts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
