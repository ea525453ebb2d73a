/* Moving data between host and device. The device is the first argument. */
#include "support.h"

#include <pthread.h>

enum { EXIT_SKIPPED = 77 };
static const char *device;

static void use(const char *name) {
    assert_ok(ftr_device_use(name));
}

TEST(each_side_sees_the_others_writes) {
    ftr_array x = counting(SIZES(4));
    use(device);
    assert_ok(run_into("add", x, x, x));
    float *host = ftr_array_write(x);
    assert_memory_equal(host, ((float[]){0, 2, 4, 6}), 4 * sizeof(float));
    host[0] = 10;
    ftr_array y = ftr_negative(x);
    use("cpu");
    assert_ok(run_into("add", y, y, y));
    use(device);
    assert_floats(y, -20, -4, -8, -12);
}

TEST(writing_a_view_keeps_the_rest) {
    ftr_array x = counting(SIZES(6)), even = ftr_array_slice(x, 0, 0, 6, 2);
    ftr_array odd = ftr_array_slice(x, 0, 1, 6, 2), none = {0};
    use(device);
    assert_ok(run_into("negative", odd, none, odd));
    use("cpu");
    assert_ok(run_into("add", even, even, even));
    assert_floats(x, 0, -1, 4, -3, 8, -5);
}

TEST(an_upload_takes_the_values_of_its_time) {
    ftr_array x = counting(SIZES(3));
    use(device);
    ftr_array y = ftr_add(x, x);
    memset(ftr_array_write(x), 0, 3 * sizeof(float));
    ftr_array_free(x);
    ftr_exp(counting(SIZES(3))); /* may take over the freed device memory */
    assert_floats(y, 0, 2, 4);
}

TEST(wrapped_memory_is_always_current) {
    float memory[5] = {1, 2, 3, 4, 5};
    ftr_array all = ftr_array_wrap(memory, FTR_F32, SIZES(5));
    ftr_array some = ftr_array_slice(all, 0, 4, INT64_MIN, -2);
    use(device);
    assert_floats(ftr_sum(all, NULL), 15);
    memory[0] = 11;
    assert_floats(ftr_sum(all, NULL), 25);
    memory[1] = 7;
    assert_ok(run_into("add", some, some, some));
    assert_memory_equal(memory, ((float[]){22, 7, 6, 4, 10}), sizeof memory);
}

TEST(a_pointer_outlasts_ops_on_other_views) {
    ftr_array x = counting(SIZES(4)), back = ftr_array_slice(x, 0, 2, 4, 1), none = {0};
    float *front = ftr_array_write(ftr_array_slice(x, 0, 0, 2, 1));
    use(device);
    assert_ok(run_into("negative", back, none, back));
    front[0] = 99;
    assert_floats(x, 99, 1, -2, -3);
}

TEST(a_pointer_outlasts_ops_on_a_broadcast_of_both_ends) {
    ftr_array x = counting(SIZES(4)), ends = ftr_array_slice(x, 0, 0, 4, 3);
    float *middle = ftr_array_write(ftr_array_slice(x, 0, 1, 3, 1));
    use(device);
    assert_floats(ftr_sum(ftr_array_broadcast(ends, SIZES(2, 2)), NULL), 6);
    middle[0] = 99;
    assert_floats(x, 0, 99, 2, 3);
}

/* negative stands in for the kernel's own device code. */
static ftr_status with_inner_ops(const ftr_call *call) {
    ftr_array out = call->out[0].array, none = {0};
    ftr_status status = run_into("negative", call->in[0].array, none, out);
    if (call->device == FTR_SIM)
        *(float *)call->out[0].data = ((float *)call->out[0].data)[2] * -5;
    return status == FTR_OK ? run_into("abs", out, none, out) : status;
}

TEST(a_pointer_outlasts_an_op_on_no_elements) {
    ftr_array x = counting(SIZES(2)), empty = ftr_array_slice(x, 0, 1, 1, 1);
    float *data = ftr_array_write(x);
    use(device);
    assert_ok(run_into("add", empty, empty, empty));
    data[0] = 5;
    assert_floats(x, 5, 1);
}

TEST(ops_inside_a_device_kernel_stay_in_order) {
    ftr_op op = {"outer", 1, 1, with_inner_ops, with_inner_ops, with_inner_ops, .attrs = NULL};
    assert_ok(ftr_op_register(&op));
    use(device);
    float memory[3] = {7, 7, 7}, first = strcmp(device, "sim") == 0 ? 10 : 0;
    ftr_array outputs[] = {counting(SIZES(3)), ftr_array_wrap(memory, FTR_F32, SIZES(3))};
    for (int i = 0; i < 2; i++) {
        assert_ok(run_into("outer", counting(SIZES(3)), (ftr_array){0}, outputs[i]));
        assert_floats(outputs[i], first, 1, 2);
    }
}

TEST(arrays_move_between_devices) {
    use("sim");
    ftr_array x = ftr_negative(counting(SIZES(3)));
    use(device);
    assert_ok(run_into("multiply", x, x, x));
    use("sim");
    assert_floats(x, 0, 1, 4);
}

TEST(a_bad_index_surfaces_at_the_next_sync) {
    ftr_array x = counting(SIZES(3)), indices = ftr_array_from((int[]){0, 3}, FTR_I32, SIZES(2));
    assert_no_array(ftr_gather(x, indices, NULL), FTR_BAD_INDEX, "gather: index 3 is outside");
    assert_no_array(ftr_gather(counting(SIZES(3, 0)), indices, NULL), FTR_BAD_INDEX, "index 3");
    assert_no_array(ftr_gather(x, ftr_array_scalar(FTR_U64, 1e30), NULL), FTR_BAD_INDEX,
                    "18446744073709551615");
    use(device);
    ftr_array picked = ftr_exp(ftr_gather(x, indices, NULL));
    assert_int_not_equal(picked.id, 0);
    assert_null(ftr_array_read(picked));
    assert_failed(FTR_BAD_INDEX, "gather: index 3 is outside an axis of size 3");
    ftr_sparse_softmax_cross_entropy_loss_with_logits_grad(ftr_array_scalar(FTR_I8, -1), x);
    assert_refused(ftr_device_sync(), FTR_BAD_INDEX, "logits_grad: index -1");
    assert_ok(ftr_device_sync());
}

enum { ROUNDS = 300, ROW = 2000 };

struct counter {
    const char *device;
    ftr_array row, one;
};

static void *count_up(void *argument) {
    const struct counter *counter = argument;
    ftr_status status = ftr_device_use(counter->device);
    for (int i = 0; i < ROUNDS && status == FTR_OK; i++)
        status = run_into("add", counter->row, counter->one, counter->row);
    return status == FTR_OK ? NULL : argument;
}

TEST(threads_on_different_devices_share_a_buffer) {
    ftr_array x = counting(SIZES(3, ROW));
    assert_ok(run_into("subtract", x, x, x));
    struct counter counters[3];
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        counters[i] = (struct counter){i == 1 ? "cpu" : device, ftr_array_slice(x, 0, i, i + 1, 1),
                                       ftr_array_scalar(FTR_F32, 1)};
        assert_int_equal(pthread_create(&threads[i], NULL, count_up, &counters[i]), 0);
    }
    for (int i = 0; i < 3; i++) {
        void *failure;
        pthread_join(threads[i], &failure);
        assert_null(failure);
    }
    assert_floats(ftr_min(x, NULL), ROUNDS);
    assert_floats(ftr_max(x, NULL), ROUNDS);
}

TEST(an_unknown_device_is_refused) {
    assert_refused(ftr_device_use("tpu"), FTR_INVALID_ARGUMENT, "choose cpu, sim or cuda");
}

int main(int argc, char **argv) {
    device = argc > 1 ? argv[1] : "sim";
    if (ftr_device_use(device) == FTR_NO_DEVICE) {
        printf("skipped: %s\n", ftr_last_error());
        return EXIT_SKIPPED;
    }
    use("cpu");
    const struct CMUnitTest tests[] = {
        IN_WORKSPACE(each_side_sees_the_others_writes),
        IN_WORKSPACE(writing_a_view_keeps_the_rest),
        IN_WORKSPACE(an_upload_takes_the_values_of_its_time),
        IN_WORKSPACE(wrapped_memory_is_always_current),
        IN_WORKSPACE(a_pointer_outlasts_ops_on_other_views),
        IN_WORKSPACE(ops_inside_a_device_kernel_stay_in_order),
        IN_WORKSPACE(a_pointer_outlasts_ops_on_a_broadcast_of_both_ends),
        IN_WORKSPACE(a_pointer_outlasts_an_op_on_no_elements),
        IN_WORKSPACE(arrays_move_between_devices),
        IN_WORKSPACE(a_bad_index_surfaces_at_the_next_sync),
        IN_WORKSPACE(threads_on_different_devices_share_a_buffer),
        IN_WORKSPACE(an_unknown_device_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
