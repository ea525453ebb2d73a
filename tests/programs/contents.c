/* unwritten-output, uninitialized-read and non-finite. */
#include "kernels.h"

#include <math.h>

static ftr_array vector(int64_t size) {
    return counted(ftr_array_new(FTR_F32, 1, &size));
}

static ftr_array as(ftr_dtype dtype, ftr_array x) {
    return ftr_cast(x, FTR_ATTRS(ftr_attr_dtype("dtype", dtype)));
}

static ftr_array part(ftr_array x, int64_t start, int64_t stop) {
    return ftr_array_slice(x, 0, start, stop, 1);
}

static int64_t dropped;
static int runs;

static ftr_status copy_all_but_the_tail(const ftr_call *call) {
    runs++;
    memcpy(call->out->data, call->in->data,
           (size_t)(call->in->count - dropped * faulty) * ftr_dtype_size(call->in->dtype));
    return FTR_OK;
}

static const ftr_op copier = {
    .inputs = 1, .outputs = 1, .cpu = copy_all_but_the_tail, .dtypes = FTR_ANY_DTYPE};

/* The argument is a dtype. Eight bytes are dropped. */
static void dropped_tail(void) {
    ftr_dtype dtype = (ftr_dtype)number_argument(FTR_F32);
    dropped = 8 / (int64_t)ftr_dtype_size(dtype);
    add_suspect(copier);
    ftr_array y = run_suspect(as(dtype, vector(100)), (ftr_array){0}, FTR_UNWRITTEN_OUTPUT);
    EXPECT(floats_of(as(FTR_F32, y))[99] == (faulty ? 0 : 100));
}

static void supplied_output(void) {
    dropped = 2;
    add_suspect(copier);
    ftr_array x = vector(10), y = run_suspect(x, ftr_negative(x), FTR_UNWRITTEN_OUTPUT);
    EXPECT(floats_of(y)[7] == 8 && floats_of(y)[8] == (faulty ? -9 : 9));
}

static void one_element_of_a_pure_op(void) {
    ftr_dtype dtype = (ftr_dtype)number_argument(FTR_F32);
    ftr_op op = copier;
    op.pure = true;
    dropped = 1;
    add_suspect(op);
    ftr_array x = as(dtype, vector(100));
    ftr_array y = run_suspect(x, as(dtype, ftr_negative(vector(100))), FTR_UNWRITTEN_OUTPUT);
    EXPECT(floats_of(as(FTR_F32, y))[99] == (faulty ? -100 : 100) && (!faulty || runs == 2));
}

static void one_element_of_another_op(void) {
    ftr_dtype dtype = (ftr_dtype)number_argument(FTR_F32);
    dropped = 1;
    add_suspect(copier);
    ftr_array x = vector(9), y = as(dtype, ftr_negative(x));
    ftr_status status =
        ftr_op_run("suspect", (ftr_array[]){as(dtype, x)}, 1, &y, 1, NULL); /* @call */
    EXPECT(runs == 1 && status == if_faulty(FTR_UNWRITTEN_OUTPUT));
    EXPECT(floats_of(as(FTR_F32, y))[8] == (faulty ? -9 : 9));
}

/* Every byte value is a result here, so some equal the fill. */
static void all_bit_patterns(void) {
    ftr_op op = copier;
    op.pure = number_argument(0);
    add_suspect(op);
    ftr_array x = ftr_array_new(FTR_U8, SIZES(1 << 18));
    uint8_t *bytes = ftr_array_write(x);
    unsigned seed = 1;
    for (int i = 0; i < 1 << 18; i++)
        bytes[i] = (uint8_t)(rand_r(&seed) >> 7);
    for (int i = 0; i < 10; i++)
        EXPECT(memcmp(ftr_array_read(run_suspect(x, (ftr_array){0}, FTR_OK)), ftr_array_read(x),
                      1 << 18) == 0);
}

/* Its elements lie 8 bytes apart, and have equal results. */
static void column_of_bytes(void) {
    ftr_array column = ftr_array_slice(ftr_array_new(FTR_U8, SIZES(8, 8)), 1, 0, 1, 1);
    ftr_array sevens = ftr_array_broadcast(ftr_array_scalar(FTR_U8, 7), SIZES(8, 1));
    for (int i = 0; i < 20000; i++)
        EXPECT(ftr_op_run("abs", &sevens, 1, &column, 1, NULL) == FTR_OK);
}

static ftr_status all_but_the_last_column(const ftr_call *call) {
    float *out = call->out->data;
    for (int64_t i = 0; i < call->out->count; i++)
        if (!faulty || i % 5 != 4)
            out[i] = 1;
    return FTR_OK;
}

static void dropped_column(void) {
    add_suspect((ftr_op){.inputs = 1, .outputs = 1, .cpu = all_but_the_last_column});
    run_suspect(ftr_array_reshape(vector(15), SIZES(3, 5)), (ftr_array){0}, FTR_UNWRITTEN_OUTPUT);
}

static ftr_status shape_row_sums(const ftr_call *call) {
    return ftr_call_output(call, 0, FTR_F32, 1, call->in->shape);
}

static ftr_status row_sums(const ftr_call *call) {
    const float *in = call->in->data;
    float *out = call->out->data;
    int64_t inner = call->in->shape[1];
    for (int64_t row = 0; row < call->out->count; row++) {
        if (!faulty)
            out[row] = 0;
        for (int64_t k = 0; k < inner; k++)
            out[row] = (k ? out[row] : 0) + in[row * inner + k];
    }
    return FTR_OK;
}

static void inner_size_of_zero(void) {
    add_suspect((ftr_op){.inputs = 1, .outputs = 1, .cpu = row_sums, .shape_rule = shape_row_sums});
    ftr_array empty = ftr_array_new(FTR_F32, SIZES(3, 0));
    run_suspect(empty, (ftr_array){0}, FTR_UNWRITTEN_OUTPUT);
    EXPECT(floats_of(ftr_matmul(empty, ftr_array_transpose(empty, NULL)))[8] == 0);
}

static ftr_status add_to_output(const ftr_call *call) {
    for (int64_t i = 0; i < call->out->count; i++)
        ((float *)call->out->data)[i] += ((const float *)call->in->data)[i];
    return FTR_OK;
}

static void output_that_is_read(void) {
    add_suspect((ftr_op){.inputs = 1,
                         .outputs = 1,
                         .cpu = add_to_output,
                         .in_place = true,
                         .partial_outputs = !faulty});
    ftr_array x = vector(4);
    EXPECT(floats_of(run_suspect(x, vector(4), FTR_UNWRITTEN_OUTPUT))[3] ==
           (if_faulty(FTR_UNWRITTEN_OUTPUT) ? 4 : 8));
    EXPECT(floats_of(run_suspect(x, x, FTR_OK))[3] == 8);
}

static ftr_status count_into_output(const ftr_call *call) {
    for (int64_t i = 0; i < call->out->count; i++)
        ((int32_t *)call->out->data)[i] += 1;
    return FTR_OK;
}

static void integer_output_that_is_read(void) {
    add_suspect((ftr_op){.inputs = 1,
                         .outputs = 1,
                         .cpu = count_into_output,
                         .dtypes = FTR_INTEGERS,
                         .partial_outputs = !faulty});
    ftr_array counts =
        run_suspect(as(FTR_I32, vector(4)), as(FTR_I32, vector(4)), FTR_UNWRITTEN_OUTPUT);
    EXPECT(floats_of(as(FTR_F32, counts))[3] == 5);
}

static ftr_status fail_after_one(const ftr_call *call) {
    *(float *)call->out->data = 0;
    return FTR_OP_FAILED;
}

static void kernel_that_fails(void) {
    add_suspect((ftr_op){.inputs = 1, .outputs = 1, .cpu = fail_after_one});
    ftr_array x = vector(2), y = vector(2);
    EXPECT(ftr_op_run("suspect", &x, 1, &y, 1, NULL) == FTR_OP_FAILED && floats_of(y)[1] == 2);
}

static ftr_array blank(int rank, const int64_t *shape) {
    return ftr_array_new(FTR_F32, rank, shape); /* @blank */
}

static ftr_array expect_status(ftr_array result, ftr_status status) {
    EXPECT(result.id && ftr_last_status() == if_faulty(status));
    ftr_clear_error();
    return result;
}

static void never_written(void) {
    ftr_array x = faulty ? blank(SIZES(4)) : vector(4);
    ftr_array square = ftr_multiply(x, x); /* @read */
    expect_status(ftr_exp(expect_status(square, FTR_UNINITIALIZED_READ)), FTR_OK);
}

/* Columns 0 to 2 are written, by an op, by `assign` and through a pointer. */
static void partly_written(void) {
    ftr_array x = blank(SIZES(100, 5)), ones = ftr_array_reshape(vector(100), SIZES(100, 1));
    ftr_array first = ftr_array_slice(x, 1, 0, 1, 1), second = ftr_array_slice(x, 1, 1, 2, 1);
    EXPECT(ftr_op_run("abs", &ones, 1, &first, 1, NULL) == FTR_OK);
    EXPECT(ftr_op_run("assign", (ftr_array[]){second, ones}, 2, &second, 1, NULL) == FTR_OK);
    float *third = ftr_array_write(ftr_array_slice(x, 1, 2, 3, 1));
    for (int i = 0; i < 100; i++)
        third[5 * i] = 1;
    ftr_array most = ftr_max(ftr_array_slice(x, 1, 0, 3 + faulty, 1), NULL); /* @read */
    expect_status(most, FTR_UNINITIALIZED_READ);
}

static void gathering(void) {
    ftr_array table = blank(SIZES(6, 2));
    counted(part(table, 0, 4));
    ftr_array rows = ftr_array_from((int32_t[]){3, 0, 2 + 2 * faulty}, FTR_I32, SIZES(3));
    expect_status(ftr_gather(table, rows, NULL), FTR_UNINITIALIZED_READ); /* @read */
}

static ftr_array with_a_zero(void) {
    return ftr_array_from((float[]){1, 2, faulty ? 0 : 3, 4}, FTR_F32, SIZES(4));
}

/* The argument is a dtype. */
static void first_infinity(void) {
    ftr_array logs = ftr_log(as((ftr_dtype)number_argument(FTR_F32), with_a_zero())); /* @first */
    expect_status(logs, getenv("AN_ERROR") ? FTR_NON_FINITE : FTR_OK);
    expect_status(ftr_sum(ftr_subtract(logs, logs), NULL), FTR_OK);
}

static void in_place(void) {
    ftr_array x = with_a_zero();
    for (int i = 0; i < 2; i++)
        EXPECT(ftr_op_run("divide", (ftr_array[]){x, x}, 2, &x, 1, NULL) == FTR_OK); /* @first */
}

static void given_as_data(void) {
    ftr_array x = ftr_array_from((float[]){1, NAN, INFINITY}, FTR_F32, SIZES(3));
    ftr_softmax(ftr_gather(x, ftr_array_from((int32_t[]){2, 1}, FTR_I32, SIZES(2)), NULL), NULL);
    ftr_max(part(x, 0, 0), NULL);
}

static ftr_status mask(const ftr_call *call) {
    for (int64_t i = 0; i < call->out->count; i++)
        ((float *)call->out->data)[i] = faulty && i == 2 ? NAN : -INFINITY;
    return FTR_OK;
}

static void infinities_on_purpose(void) {
    add_suspect((ftr_op){.inputs = 1, .outputs = 1, .cpu = mask, .makes_infinities = true});
    run_suspect(vector(4), (ftr_array){0}, FTR_OK);
}

static ftr_status call_log(const ftr_call *call) {
    ftr_array out = call->out->array;
    return ftr_op_run("log", &call->in->array, 1, &out, 1, NULL); /* @first */
}

static void inside_another_op(void) {
    add_suspect((ftr_op){.inputs = 1, .outputs = 1, .cpu = call_log});
    run_suspect(with_a_zero(), (ftr_array){0}, FTR_OK);
}

static void unwritten_inside_another_op(void) {
    add_suspect((ftr_op){.inputs = 1, .outputs = 1, .cpu = call_log});
    run_suspect(faulty ? blank(SIZES(4)) : vector(4), (ftr_array){0}, FTR_UNINITIALIZED_READ);
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {SCENARIO(dropped_tail),
                                         SCENARIO(supplied_output),
                                         SCENARIO(one_element_of_a_pure_op),
                                         SCENARIO(one_element_of_another_op),
                                         SCENARIO(all_bit_patterns),
                                         SCENARIO(column_of_bytes),
                                         SCENARIO(dropped_column),
                                         SCENARIO(inner_size_of_zero),
                                         SCENARIO(output_that_is_read),
                                         SCENARIO(integer_output_that_is_read),
                                         SCENARIO(unwritten_inside_another_op),
                                         SCENARIO(kernel_that_fails),
                                         SCENARIO(never_written),
                                         SCENARIO(partly_written),
                                         SCENARIO(gathering),
                                         SCENARIO(first_infinity),
                                         SCENARIO(in_place),
                                         SCENARIO(given_as_data),
                                         SCENARIO(infinities_on_purpose),
                                         SCENARIO(inside_another_op),
                                         {0}};
    return play_on_device(scenarios, argc, argv);
}
