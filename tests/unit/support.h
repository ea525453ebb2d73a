/* Helpers for the cmocka tests. CTest runs each of them at several levels. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <functrace.h>
#include <stdlib.h>
#include <string.h>

#define SIZES(...)                                                                                 \
    sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), (int64_t[]) {                              \
        __VA_ARGS__                                                                                \
    }
#define TEST(name) static void name(__attribute__((unused)) void **state)
#define IN_WORKSPACE(test) cmocka_unit_test_setup_teardown(test, open_workspace, close_workspace)

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != FTR_OK)                                                                      \
            fail_msg("%s", ftr_last_error());                                                      \
    } while (0)

/* The last failure has this status, and its message has these words. */
#define assert_failed(status, words)                                                               \
    do {                                                                                           \
        if (ftr_last_status() != (status) || !strstr(ftr_last_error(), words))                     \
            fail_msg("status %d: %s", ftr_last_status(), ftr_last_error());                        \
        ftr_clear_error();                                                                         \
    } while (0)

#define assert_no_array(call, status, words)                                                       \
    do {                                                                                           \
        assert_int_equal((call).id, 0);                                                            \
        assert_failed(status, words);                                                              \
    } while (0)

#define assert_refused(call, status, words)                                                        \
    do {                                                                                           \
        assert_int_equal(call, status);                                                            \
        assert_failed(status, words);                                                              \
    } while (0)

#define assert_floats(array, ...)                                                                  \
    assert_memory_equal(dense_floats(array), ((float[]){__VA_ARGS__}),                             \
                        sizeof((float[]){__VA_ARGS__}))

static inline int open_workspace(__attribute__((unused)) void **state) {
    ftr_clear_error();
    return ftr_workspace_open() != FTR_OK;
}

static inline int close_workspace(__attribute__((unused)) void **state) {
    return ftr_workspace_close() != FTR_OK || ftr_device_use("cpu") != FTR_OK;
}

/* f32 elements 0, 1, 2, ... */
static inline ftr_array counting(int rank, const int64_t *shape) {
    ftr_array array = ftr_array_new(FTR_F32, rank, shape);
    ftr_operand about = {0};
    ftr_array_describe(array, &about);
    float *data = ftr_array_write(array);
    for (int64_t i = 0; i < about.count; i++)
        data[i] = (float)i;
    return array;
}

static inline const float *dense_floats(ftr_array array) {
    const float *data =
        ftr_array_read(ftr_cast(array, FTR_ATTRS(ftr_attr_dtype("dtype", FTR_F32))));
    if (!data)
        fail_msg("%s", ftr_last_error());
    return data;
}

static inline ftr_status run_into(const char *op, ftr_array x, ftr_array y, ftr_array out) {
    return ftr_op_run(op, (ftr_array[]){x, y}, y.id ? 2 : 1, &out, 1, NULL);
}
