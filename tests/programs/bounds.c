/* out-of-bounds. */
#include "kernels.h"

#include <pthread.h>

static ftr_array vector(void) {
    return counted(ftr_array_new(FTR_F32, SIZES(number_argument(6)))); /* @made */
}

static ftr_array matrix(void) {
    return counted(ftr_array_new(FTR_F32, SIZES(4, 6)));
}

static void run_dense(ftr_kernel kernel, ftr_array out) {
    add_suspect((ftr_op){.inputs = 1, .outputs = 1, .cpu = kernel, .dtypes = FTR_ANY_DTYPE});
    run_suspect(vector(), out, FTR_OUT_OF_BOUNDS);
}

static ftr_status copy_bytes(const ftr_call *call) {
    const volatile char *in = call->in->data;
    volatile char *out = call->out->data;
    int64_t size = (int64_t)ftr_dtype_size(call->in->dtype);
    for (int64_t i = 0; i < (call->in->count + faulty) * size; i++)
        out[i] = in[i];
    return FTR_OK;
}

/* What it stores past the output comes from past the input. */
static void one_past(void) {
    run_dense(copy_bytes, (ftr_array){0});
}

static void one_past_in_bytes(void) {
    add_suspect((ftr_op){.inputs = 1, .outputs = 1, .cpu = copy_bytes, .dtypes = FTR_ANY_DTYPE});
    ftr_array x = ftr_array_from((int16_t[]){1, 2, 3}, FTR_I16, SIZES(3));
    run_suspect(x, (ftr_array){0}, FTR_OUT_OF_BOUNDS);
}

static ftr_status clear_from_before(const ftr_call *call) {
    volatile float *out = call->out->data;
    for (int64_t i = -(int64_t)faulty; i < call->out->count; i++)
        out[i] = 0;
    return FTR_OK;
}

static void one_before(void) {
    run_dense(clear_from_before, vector());
}

static ftr_status add_one_past(const ftr_call *call) {
    const volatile float *in = call->in->data;
    volatile float *out = call->out->data;
    for (int64_t i = 0; i < call->out->count + faulty; i++)
        out[i] += in[i];
    return FTR_OK;
}

static void accumulating(void) {
    add_suspect((ftr_op){.inputs = 1, .outputs = 1, .cpu = add_one_past, .partial_outputs = 1});
    run_suspect(vector(), vector(), FTR_OUT_OF_BOUNDS);
}

static ftr_status store_past_input(const ftr_call *call) {
    if (faulty)
        ((volatile float *)call->in->data)[call->in->count] = 0; /* @past_input */
    memset(call->out->data, 0, (size_t)call->out->count * sizeof(float));
    return FTR_OK;
}

static void past_the_input(void) {
    run_dense(store_past_input, (ftr_array){0});
}

static ftr_status overrun_temporary(const ftr_call *call) {
    ftr_operand scratch;
    EXPECT(ftr_call_temporary(call, FTR_F32, SIZES(6), &scratch) == FTR_OK);
    ((volatile float *)scratch.data)[5 + faulty] = 0;
    memset(call->out->data, 0, (size_t)call->out->count * sizeof(float));
    return FTR_OK;
}

static void past_a_temporary(void) {
    run_dense(overrun_temporary, (ftr_array){0});
}

static ftr_status run_far_over(const ftr_call *call) {
    volatile float *out = call->out->data;
    for (int64_t i = 0; i < call->out->count + 300 * faulty; i++)
        out[i] = 7;
    return FTR_OK;
}

/* The first small arrays get a page each, so these ones lie side by side. */
static void into_the_next_arrays(void) {
    for (int i = 0; i < 600; i++)
        vector();
    ftr_array out = vector();
    for (int i = 0; i < 20; i++)
        vector();
    run_dense(run_far_over, out);
}

static void by_plain_code(void) {
    ftr_array x = vector();
    ftr_workspace_keep(x);
    volatile float *data = ftr_array_write(x); /* @pointer */
    data[5 + faulty] = 0;
    if (getenv("THEN_AN_OP"))
        EXPECT(ftr_abs(x).id && ftr_last_status() == if_faulty(FTR_OUT_OF_BOUNDS)); /* @noticed */
    else
        EXPECT(ftr_array_free(x) == if_faulty(FTR_OUT_OF_BOUNDS)); /* @noticed */
    if (getenv("THEN_AN_OP"))
        EXPECT(ftr_array_free(x) == FTR_OK);
}

static void never_freed(void) {
    ftr_array x = ftr_workspace_keep(vector());
    ((volatile float *)ftr_array_write(x))[5 + faulty] = 0; /* @pointer */
}

static bool ignores_strides, overshoots;

static ftr_status fill_view(const ftr_call *call) {
    const ftr_operand *out = call->out;
    volatile float *data = out->data;
    for (int64_t row = 0; row < out->shape[0]; row++)
        for (int64_t column = 0; column < out->shape[1] + overshoots; column++)
            data[ignores_strides ? row * out->shape[1] + column
                                 : row * out->strides[0] + column * out->strides[1]] = -1;
    return FTR_OK;
}

static void fill(ftr_array view, ftr_status status) {
    run_suspect(ftr_array_broadcast(ftr_array_scalar(FTR_F32, 1), SIZES(4, 2)), view, status);
}

static void fill_two_columns(ftr_array whole) {
    add_suspect((ftr_op){.inputs = 1, .outputs = 1, .cpu = fill_view});
    fill(ftr_array_slice(whole, 1, 1, 3, 1), FTR_OUT_OF_BOUNDS);
}

static void ignoring_strides(void) {
    ftr_array whole = matrix();
    ignores_strides = faulty;
    fill_two_columns(whole);
    EXPECT(floats_of(whole)[19] == (faulty ? 20 : -1));
}

static void *do_nothing(void *unused) {
    return unused;
}

static void ignoring_strides_of_wrapped(void) {
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, do_nothing, NULL) == 0 && pthread_join(thread, NULL) == 0);
    float memory[4][6] = {{0}};
    ignores_strides = faulty;
    fill_two_columns(ftr_array_wrap(memory, FTR_F32, SIZES(4, 6)));
}

static void one_past_each_row(void) {
    overshoots = faulty;
    fill_two_columns(matrix());
}

static ftr_status call_the_suspect(const ftr_call *call) {
    fill(call->out->array, FTR_OUT_OF_BOUNDS);
    return FTR_OK;
}

static void inside_another_op(void) {
    overshoots = faulty;
    add_suspect((ftr_op){.inputs = 1, .outputs = 1, .cpu = fill_view});
    ftr_op_register(&(ftr_op){.name = "outer", .inputs = 1, .outputs = 1, .cpu = call_the_suspect});
    ftr_array in = ftr_array_slice(matrix(), 1, 1, 3, 1),
              out = ftr_array_slice(matrix(), 1, 1, 3, 1);
    EXPECT(ftr_op_run("outer", &in, 1, &out, 1, NULL) == if_faulty(FTR_OUT_OF_BOUNDS));
}

static ftr_array shared;
static pthread_barrier_t turn;

static ftr_status fill_and_wait(const ftr_call *call) {
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    return fill_view(call);
}

/* It writes beside the suspect's view in each way that is allowed, but not in column 0. */
static void *write_beside(void *unused) {
    ftr_workspace_open();
    float *early = ftr_array_write(ftr_array_slice(shared, 1, 3, 4, 1));
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    early[0] = -2;
    *(float *)ftr_array_write(ftr_array_slice(shared, 1, 4, 5, 1)) = -3;
    ftr_array last = ftr_array_slice(shared, 1, 5, 6, 1);
    EXPECT(ftr_op_run("negative", &last, 1, &last, 1, NULL) == FTR_OK);
    pthread_barrier_wait(&turn);
    ftr_workspace_close();
    return unused;
}

static void beside_another_thread(void) {
    pthread_t thread;
    shared = matrix();
    pthread_barrier_init(&turn, NULL, 2);
    pthread_create(&thread, NULL, write_beside, NULL);
    pthread_barrier_wait(&turn);
    ignores_strides = faulty;
    add_suspect((ftr_op){.inputs = 1, .outputs = 1, .cpu = fill_and_wait});
    fill(ftr_array_slice(shared, 1, 1, 3, 1), FTR_OUT_OF_BOUNDS);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {SCENARIO(one_past),
                                         SCENARIO(one_past_in_bytes),
                                         SCENARIO(one_before),
                                         SCENARIO(accumulating),
                                         SCENARIO(past_the_input),
                                         SCENARIO(past_a_temporary),
                                         SCENARIO(into_the_next_arrays),
                                         SCENARIO(by_plain_code),
                                         SCENARIO(never_freed),
                                         SCENARIO(ignoring_strides),
                                         SCENARIO(ignoring_strides_of_wrapped),
                                         SCENARIO(one_past_each_row),
                                         SCENARIO(inside_another_op),
                                         SCENARIO(beside_another_thread),
                                         {0}};
    return play_on_device(scenarios, argc, argv);
}
