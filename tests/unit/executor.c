#include "support.h"

static ftr_status doubled(const ftr_call *call) {
    for (int64_t i = 0; i < call->in[0].count; i++)
        ((float *)call->out[0].data)[i * call->out[0].strides[0]] =
            2 * ((const float *)call->in[0].data)[i * call->in[0].strides[0]];
    return FTR_OK;
}

static void register_op(ftr_op op) {
    assert_ok(ftr_op_register(&op));
}

TEST(an_op_with_the_default_contract) {
    char name[] = "twice_over";
    register_op((ftr_op){.name = name, .inputs = 1, .outputs = 1, .cpu = doubled});
    name[0] = 'X';
    ftr_array x = counting(SIZES(4)), out = {0}, none = {0};
    ftr_array reversed = ftr_array_slice(x, 0, -1, INT64_MIN, -1);
    assert_ok(ftr_op_run("TwiceOver", &reversed, 1, &out, 1, NULL));
    assert_floats(out, 6, 4, 2, 0);
    assert_refused(run_into("twice_over", x, none, x), FTR_OVERLAP, "shares elements with input 0");
    assert_refused(run_into("twice_over", ftr_array_scalar(FTR_F64, 1), none, none), FTR_BAD_DTYPE,
                   "twice_over: input 0 is f64, but must be one of: f32");
    assert_refused(run_into("twice_over", x, none, counting(SIZES(5))), FTR_BAD_SHAPE,
                   "output 0 is f32[5], but the result is f32[4]");
    assert_refused(run_into("twice_over", x, x, none), FTR_INVALID_ARGUMENT, "1 input, not 2");
    assert_refused(run_into("thrice_over", x, none, none), FTR_UNKNOWN_OP, "thrice_over");
}

TEST(bad_descriptors_are_refused) {
    ftr_op op = {.name = "Relu_BP", .inputs = 1, .outputs = 1, .cpu = doubled};
    assert_refused(ftr_op_register(&op), FTR_INVALID_ARGUMENT, "already an op \"relu_bp\"");
    assert_refused(ftr_op_register(NULL), FTR_INVALID_ARGUMENT, "needs a name");
    op = (ftr_op){.name = "broken", .inputs = 1, .outputs = 1};
    assert_refused(ftr_op_register(&op), FTR_INVALID_ARGUMENT, "no cpu kernel");
    op = (ftr_op){.name = "broken", .outputs = 1, .cpu = doubled};
    assert_refused(ftr_op_register(&op), FTR_INVALID_ARGUMENT, "needs a shape rule");
    op.inputs = -1;
    assert_refused(ftr_op_register(&op), FTR_INVALID_ARGUMENT, "from 0 to 4096");
}

TEST(descriptors_of_other_releases) {
    struct {
        ftr_op op;
        int newer;
    } grown = {{.name = "older", .inputs = 1, .outputs = 1, .cpu = doubled, .dtypes = 1}, 1};
    assert_ok(ftr_op_register_sized(&grown.op, offsetof(ftr_op, sim)));
    grown.op = (ftr_op){.name = "newer", .inputs = 1, .outputs = 1, .cpu = doubled};
    assert_refused(ftr_op_register_sized(&grown.op, sizeof grown), FTR_INVALID_ARGUMENT, "newer");
}

static ftr_status shape_of_fill(const ftr_call *call) {
    return ftr_call_output(call, 0, FTR_F64, call->attrs[0].count, call->attrs[0].ints);
}

static ftr_status fill(const ftr_call *call) {
    for (int64_t i = 0; i < call->out[0].count; i++)
        ((double *)call->out[0].data)[i] = call->attrs[1].real;
    return FTR_OK;
}

TEST(attributes_and_a_shape_rule) {
    register_op(
        (ftr_op){.name = "filled",
                 .outputs = 1,
                 .cpu = fill,
                 .shape_rule = shape_of_fill,
                 .attrs = FTR_ATTRS(ftr_attr_ints("shape", SIZES(2)), ftr_attr_real("value", 0.5)),
                 .dense_only = true});
    ftr_array out[3] = {{0}};
    assert_ok(ftr_op_run("filled", NULL, 0, &out[0], 1, NULL));
    assert_floats(out[0], 0.5F, 0.5F);
    assert_ok(ftr_op_run("filled", NULL, 0, &out[1], 1,
                         FTR_ATTRS(ftr_attr_int("value", 7), ftr_attr_int("shape", 3))));
    assert_floats(out[1], 7, 7, 7);
    assert_refused(ftr_op_run("filled", NULL, 0, &out[2], 1, FTR_ATTRS(ftr_attr_int("size", 1))),
                   FTR_INVALID_ARGUMENT, "no attribute \"size\"; it takes shape, value");
    assert_refused(ftr_op_run("filled", NULL, 0, &out[2], 1, FTR_ATTRS(ftr_attr_real("shape", 1))),
                   FTR_INVALID_ARGUMENT, "shape must be a list of integers");
    assert_refused(ftr_op_run("filled", NULL, 0, &out[2], 1, FTR_ATTRS(ftr_attr_int("shape", -1))),
                   FTR_BAD_SHAPE, "negative");
    out[2] = ftr_array_slice(out[1], 0, 0, 3, 2);
    assert_refused(ftr_op_run("filled", NULL, 0, &out[2], 1, NULL), FTR_BAD_SHAPE, "no gaps");
}

static ftr_status fail_in_silence(const ftr_call *call) {
    ftr_operand scratch;
    ftr_call_temporary(call, FTR_F32, SIZES(100), &scratch);
    return FTR_OP_FAILED;
}

/* Outside a workspace, so that whatever stays allocated fails this test's process as a leak. */
TEST(a_failed_kernel_leaves_nothing) {
    register_op((ftr_op){.name = "fails", .inputs = 1, .outputs = 2, .cpu = fail_in_silence});
    ftr_array x = counting(SIZES(4)), out[2] = {{0}, {0}};
    ftr_fail(FTR_OP_FAILED, "an older failure");
    assert_refused(ftr_op_run("fails", &x, 1, out, 2, NULL), FTR_OP_FAILED, "fails: its kernel");
    assert_int_equal(out[0].id | out[1].id, 0);
    ftr_array_free(x);
}

static ftr_status total_of_inputs(const ftr_call *call) {
    ftr_operand partial;
    ftr_status status = ftr_call_temporary(call, FTR_F32, SIZES(2), &partial);
    if (status == FTR_OK)
        status = run_into("assign", partial.array, call->in[0].array, partial.array);
    for (int i = 1; i < call->in_count && status == FTR_OK; i++)
        status = run_into("add", partial.array, call->in[i].array, partial.array);
    if (status == FTR_OK)
        memcpy(call->out[0].data, partial.data, 2 * sizeof(float));
    return status;
}

TEST(many_inputs_and_ops_inside_ops) {
    register_op((ftr_op){
        .name = "total", .inputs = 1, .optional_inputs = 99, .outputs = 1, .cpu = total_of_inputs});
    ftr_array in[100], out = {0};
    for (int i = 0; i < 100; i++)
        in[i] = counting(SIZES(2));
    assert_ok(ftr_device_use("sim"));
    assert_ok(ftr_op_run("total", in, 100, &out, 1, NULL));
    assert_floats(out, 0, 100);
}

static ftr_status recurse(const ftr_call *call) {
    return ftr_op_run(call->op->name, NULL, 0, NULL, 0, NULL);
}

TEST(endless_nesting_is_refused) {
    register_op((ftr_op){.name = "recurse", .cpu = recurse});
    assert_refused(ftr_op_run("recurse", NULL, 0, NULL, 0, NULL), FTR_TOO_LARGE, "64 deep");
}

static ftr_status shift_left(const ftr_call *call) {
    float *x = call->in[0].data;
    memmove(x, x + 1, (size_t)(call->in[0].count - 1) * sizeof *x);
    return FTR_OK;
}

TEST(a_declared_update_is_allowed) {
    register_op((ftr_op){.name = "shift", .inputs = 1, .cpu = shift_left, .updates = 1});
    ftr_array x = counting(SIZES(3));
    assert_ok(ftr_op_run("shift", &x, 1, NULL, 0, NULL));
    assert_floats(x, 1, 2, 2);
}

TEST(built_in_ops_refuse_harmful_overlap) {
    ftr_array x = counting(SIZES(2, 2)), none = {0};
    ftr_array left = ftr_array_slice(x, 1, 0, 1, 1), right = ftr_array_slice(x, 1, 1, 2, 1);
    assert_refused(run_into("subtract", x, left, x), FTR_OVERLAP, "with input 1");
    assert_refused(run_into("add", x, ftr_array_transpose(x, NULL), x), FTR_OVERLAP, "input 1");
    assert_refused(run_into("matmul", x, x, x), FTR_OVERLAP, "with input 0");
    assert_refused(run_into("exp", x, none, ftr_array_broadcast(counting(SIZES(2)), SIZES(2, 2))),
                   FTR_OVERLAP, "some element twice");
    ftr_array same = ftr_array_wrap(ftr_array_write(x), FTR_F32, SIZES(2, 2));
    assert_refused(run_into("matmul", x, x, same), FTR_OVERLAP, "with input 0");
    assert_ok(run_into("add", left, right, left));
    assert_ok(run_into("add", x, x, x));
    assert_floats(x, 2, 2, 10, 6);
}

TEST(built_in_ops_refuse_bad_operands) {
    ftr_array x = counting(SIZES(2, 3)), whole = ftr_array_scalar(FTR_I32, 1), lu, p;
    ftr_array empty = counting(SIZES(0, 3));
    assert_no_array(ftr_add(x, counting(SIZES(2))), FTR_BAD_SHAPE, "add: shapes [2, 3] and [2]");
    assert_no_array(ftr_add(x, whole), FTR_BAD_DTYPE, "input 0 is f32 but input 1 is i32");
    assert_no_array(ftr_exp(whole), FTR_BAD_DTYPE, "one of: f16 bf16 f32 f64");
    assert_no_array(ftr_gather(x, x, NULL), FTR_BAD_DTYPE, "must hold integers");
    assert_no_array(ftr_cast(x, NULL), FTR_INVALID_ARGUMENT, "dtype");
    assert_no_array(ftr_cast(x, FTR_ATTRS(ftr_attr_dtype("dtype", 0))), FTR_BAD_DTYPE,
                    "not a dtype");
    assert_no_array(ftr_sum(x, FTR_ATTRS(ftr_attr_int("axes", 2))), FTR_BAD_AXIS, "no axis 2");
    assert_no_array(ftr_sum(x, FTR_ATTRS(ftr_attr_ints("axes", SIZES(1, -1)))), FTR_BAD_AXIS,
                    "twice");
    assert_no_array(ftr_softmax(ftr_array_scalar(FTR_F32, 1), NULL), FTR_BAD_AXIS, "rank 0");
    assert_no_array(ftr_argmax(empty, NULL), FTR_BAD_SHAPE, "size 0");
    assert_no_array(ftr_matmul(x, x), FTR_BAD_SHAPE, "inner sizes differ");
    assert_no_array(ftr_sparse_softmax_cross_entropy_loss_with_logits(whole, x), FTR_BAD_SHAPE,
                    "labels' shape");
    assert_refused(ftr_lu(x, &lu, &p, NULL), FTR_BAD_SHAPE, "square");
    ftr_array shape = ftr_array_from((int64_t[]){2}, FTR_I64, SIZES(1));
    assert_no_array(ftr_random_uniform(shape, FTR_ATTRS(ftr_attr_real("min", 1))),
                    FTR_INVALID_ARGUMENT, "[1, 1)");
    assert_no_array(ftr_random_normal(shape, FTR_ATTRS(ftr_attr_real("stddev", -1))),
                    FTR_INVALID_ARGUMENT, "stddev -1");
    ftr_array tall = ftr_array_broadcast(ftr_array_scalar(FTR_F32, 1), SIZES(1L << 40, 1));
    assert_no_array(ftr_add(tall, ftr_array_transpose(tall, NULL)), FTR_TOO_LARGE, "2^56");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_WORKSPACE(an_op_with_the_default_contract),
        IN_WORKSPACE(bad_descriptors_are_refused),
        IN_WORKSPACE(descriptors_of_other_releases),
        IN_WORKSPACE(attributes_and_a_shape_rule),
        cmocka_unit_test(a_failed_kernel_leaves_nothing),
        IN_WORKSPACE(many_inputs_and_ops_inside_ops),
        IN_WORKSPACE(endless_nesting_is_refused),
        IN_WORKSPACE(a_declared_update_is_allowed),
        IN_WORKSPACE(built_in_ops_refuse_harmful_overlap),
        IN_WORKSPACE(built_in_ops_refuse_bad_operands),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
