/* Pointers that are no longer good: into freed buffers, stale host copies and shape records. */
#include "kernels.h"

#include <math.h>
#include <sys/wait.h>
#include <unistd.h>

static ftr_array vector(void) {
    return counted(ftr_array_new(FTR_F32, SIZES(number_argument(8)))); /* @made */
}

static void end(ftr_array x) {
    if (faulty)
        ftr_array_free(x); /* @freed */
}

static void churn(int count) {
    for (int i = 0; i < count; i++)
        ftr_array_free(vector());
}

static void store_after_free(void) {
    ftr_array x = vector();
    volatile float *data = ftr_array_write(x); /* @pointer */
    end(x);
    churn(20);
    data[3] += 1; /* @access */
    churn(getenv("EVICT") ? 2000 : 0);
}

static void load_after_free(void) {
    ftr_array x = vector();
    const volatile float *data = ftr_array_read(x);
    end(x);
    churn(20);
    printf("%s\n", isnan(data[3]) ? "poison" : "a number"); /* @access */
}

static void store_through_a_read_pointer(void) {
    ftr_array x = vector();
    volatile float *data = faulty ? (float *)ftr_array_read(x) : ftr_array_write(x);
    end(x);
    data[3] = 0; /* @access */
}

static void after_a_view_and_a_workspace(void) {
    ftr_workspace_open();
    ftr_array x = vector(), view = ftr_array_slice(x, 0, 2, 5, 1);
    ftr_array_free(x);
    volatile float *data = ftr_array_write(view);
    if (!faulty)
        ftr_workspace_keep(view);
    ftr_workspace_close(); /* @freed */
    data[1] = 0;           /* @access */
}

static void through_a_wrap(void) {
    ftr_array x = vector();
    void *data = (void *)floats_of(x);
    ftr_array wrap = ftr_array_wrap(data, FTR_F32, SIZES(4)); /* @pointer */
    end(x);
    EXPECT(ftr_abs(wrap).id && ftr_last_status() == if_faulty(FTR_USE_AFTER_FREE)); /* @access */
}

static void in_a_child(void) {
    ftr_array x = vector();
    volatile float *data = ftr_array_write(x);
    end(x);
    pid_t child = fork();
    if (child == 0) {
        data[3] = 0; /* @access */
        exit(0);
    }
    EXPECT(waitpid(child, NULL, 0) == child);
}

static ftr_status remember_the_output(const ftr_call *call) {
    static volatile float *kept;
    memset(call->out->data, 0, (size_t)call->out->count * sizeof(float));
    if (!kept || !faulty)
        kept = call->out->data;
    kept[3] = 1; /* @access */
    return FTR_OK;
}

static void kernel_that_keeps_a_pointer(void) {
    add_suspect((ftr_op){.inputs = 1, .outputs = 1, .cpu = remember_the_output});
    ftr_array x = vector();
    ftr_array_free(run_suspect(x, (ftr_array){0}, FTR_OK)); /* @freed */
    run_suspect(x, (ftr_array){0}, FTR_USE_AFTER_FREE);
}

static ftr_status remember_a_temporary(const ftr_call *call) {
    ftr_operand scratch;
    EXPECT(ftr_call_temporary(call, FTR_F32, 1, call->in->shape, &scratch) == FTR_OK);
    return remember_the_output(&(ftr_call){.out = &scratch});
}

static void kernel_that_keeps_a_temporary(void) {
    add_suspect(
        (ftr_op){.inputs = 1, .outputs = 1, .cpu = remember_a_temporary, .partial_outputs = 1});
    ftr_array x = vector(), y = vector();
    run_suspect(x, run_suspect(x, y, FTR_OK), FTR_USE_AFTER_FREE);
}

static void negate_on_sim(ftr_array x) {
    EXPECT(ftr_device_use("sim") == FTR_OK);
    EXPECT(ftr_op_run("negative", &x, 1, &x, 1, NULL) == FTR_OK); /* @device */
}

static void load_after_the_device_wrote(void) {
    ftr_array x = vector(), neighbour = vector();
    const volatile float *data = floats_of(x), *other = floats_of(neighbour);
    negate_on_sim(x);
    EXPECT(other[3] == 4);
    if (!faulty)
        data = floats_of(x);
    EXPECT(data[3] == (faulty ? 4 : -4)); /* @access */
    EXPECT(floats_of(x)[3] == -4);
}

static void store_after_the_device_wrote(void) {
    ftr_array x = vector();
    volatile float *data = ftr_array_write(x);
    negate_on_sim(x);
    if (!faulty)
        data = ftr_array_write(x);
    data[3] = 0; /* @access */
}

/* The correct twin loads from the half that the device left alone, and passes it to the kernel. */
static void half_written_by_the_device(void) {
    ftr_array x = vector();
    const volatile float *data = floats_of(faulty ? x : ftr_array_slice(x, 0, 4, 8, 1));
    negate_on_sim(ftr_array_slice(x, 0, 0, 4, 1));
    int ends[2];
    EXPECT(pipe(ends) == 0 && (faulty || write(ends[1], (const void *)data, 4) == 4));
    EXPECT(data[3] > 0); /* @access */
}

static void one_row_on_both_sides(void) {
    ftr_array row = ftr_array_slice(vector(), 0, 0, 4, 1);
    const volatile float *data = floats_of(row);
    negate_on_sim(row);
    if (!faulty)
        data = floats_of(row);
    EXPECT(data[3] == (faulty ? 4 : -4)); /* @access */
}

static void store_during_an_upload(void) {
    ftr_array x = vector();
    volatile float *data = ftr_array_write(x);
    EXPECT(ftr_device_use("sim") == FTR_OK);
    ftr_array y = ftr_negative(x); /* @device */
    EXPECT(data[3] == 4);
    if (!faulty)
        data = ftr_array_write(x);
    data[3] = 0; /* @access */
    EXPECT(floats_of(y)[3] == -4 && floats_of(ftr_negative(x))[3] == (faulty ? -4 : 0));
}

static ftr_array outside;

/* The tracer reads the element once the op ends, when the device has the newer copy. */
static ftr_status store_then_offload(const ftr_call *call) {
    *(volatile float *)(faulty ? (float *)floats_of(outside) : ftr_array_write(outside)) = 3;
    negate_on_sim(outside);
    memset(call->out->data, 0, (size_t)call->out->count * sizeof(float));
    return FTR_OK;
}

static void store_before_the_device_writes(void) {
    add_suspect((ftr_op){.inputs = 1, .outputs = 1, .cpu = store_then_offload});
    outside = vector();
    run_suspect(vector(), (ftr_array){0}, FTR_INPUT_MUTATED);
}

static ftr_status reshape_in_place(const ftr_call *call) {
    int64_t copy = call->in->shape[0];
    *(volatile int64_t *)(faulty ? (int64_t *)call->in->shape : &copy) = 1000; /* @access */
    memset(call->out->data, 0, (size_t)call->out->count * sizeof(float));
    return FTR_OK;
}

static void shape_in_a_kernel(void) {
    add_suspect((ftr_op){.inputs = 1, .outputs = 1, .cpu = reshape_in_place});
    ftr_operand about;
    ftr_array_describe(run_suspect(vector(), (ftr_array){0}, FTR_INPUT_MUTATED), &about);
    EXPECT(about.shape[0] == 8);
}

static void strides_from_a_description(void) {
    ftr_operand about;
    ftr_array x = vector();
    ftr_array_describe(x, &about);
    int64_t copy = about.strides[0];
    *(volatile int64_t *)(faulty ? (int64_t *)about.strides : &copy) = 1000; /* @access */
    EXPECT(*floats_of(ftr_sum(x, NULL)) == 36);
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {SCENARIO(store_after_free),
                                         SCENARIO(load_after_free),
                                         SCENARIO(store_through_a_read_pointer),
                                         SCENARIO(after_a_view_and_a_workspace),
                                         SCENARIO(through_a_wrap),
                                         SCENARIO(store_before_the_device_writes),
                                         SCENARIO(in_a_child),
                                         SCENARIO(kernel_that_keeps_a_pointer),
                                         SCENARIO(kernel_that_keeps_a_temporary),
                                         SCENARIO(load_after_the_device_wrote),
                                         SCENARIO(store_after_the_device_wrote),
                                         SCENARIO(half_written_by_the_device),
                                         SCENARIO(one_row_on_both_sides),
                                         SCENARIO(store_during_an_upload),
                                         SCENARIO(shape_in_a_kernel),
                                         SCENARIO(strides_from_a_description),
                                         {0}};
    return play_on_device(scenarios, argc, argv);
}
