/* Queries, and the registry and allocator under many threads. ThreadSanitizer runs this too. */
#include "support.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

struct tally {
    int count;
    uint64_t bytes;
};

static bool add_up(const ftr_record *record, void *context) {
    struct tally *tally = context;
    tally->count++;
    tally->bytes += record->owner.id == record->array.id ? record->bytes : 0;
    return true;
}

static struct tally live_now(void) {
    struct tally tally = {0};
    assert_ok(ftr_registry_walk(add_up, &tally));
    return tally;
}

static bool level_is(const char *level) {
    const char *set = getenv("FUNCTRACE");
    return strcmp(set ? set : "off", level) == 0;
}

TEST(look_up_an_array) {
    ftr_record record;
    ftr_array x = counting(SIZES(2, 3));
    if (level_is("off")) {
        assert_refused(ftr_registry_lookup(x, &record), FTR_NOT_RECORDED, "level off");
        assert_refused(ftr_report_now(STDERR_FILENO, "text"), FTR_NOT_RECORDED, "level off");
        return;
    }
    ftr_step();
    ftr_scope_push("outer");
    ftr_scope_push("gone");
    ftr_scope_pop();
    ftr_scope_push("inner");
    ftr_array y = ftr_array_label(ftr_exp(x), "y"), view = ftr_array_transpose(y, NULL);
    ftr_scope_pop();
    ftr_scope_pop();

    assert_ok(ftr_registry_lookup(y, &record));
    assert_true(record.live && record.dtype == FTR_F32 && record.rank == 2 && record.bytes == 24);
    assert_memory_equal(record.shape, ((int64_t[]){2, 3}), 16);
    assert_string_equal(record.label, "y");
    assert_string_equal(record.scope, "outer/inner");
    assert_string_equal(record.op, "exp");
    assert_int_equal(record.step, 1);
    assert_int_equal(record.thread, gettid());
    ftr_frame frame;
    assert_true(ftr_stack_frames(record.created, &frame, 1) > 3);
    assert_non_null(strstr(frame.module, "registry"));

    assert_ok(ftr_registry_lookup(view, &record));
    assert_int_equal(record.owner.id, y.id);
    assert_memory_equal(record.strides, ((int64_t[]){1, 3}), 16);
    assert_int_equal(live_now().count, 3);
    assert_int_equal(live_now().bytes, 48);

    ftr_array_free(x);
    if (level_is("leaks")) {
        assert_refused(ftr_registry_lookup(x, &record), FTR_NOT_RECORDED, "was freed");
    } else {
        assert_ok(ftr_registry_lookup(x, &record));
        assert_true(!record.live && record.freed && record.freed != record.created);
    }
    assert_refused(ftr_registry_lookup((ftr_array){UINT64_MAX}, &record), FTR_BAD_ID, "not an");
}

TEST(more_arrays_than_one_segment) {
    enum { COUNT = 20000 };
    static ftr_array arrays[COUNT];
    for (int i = 0; i < COUNT; i++)
        arrays[i] = ftr_array_scalar(FTR_I32, i);
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(*(const int32_t *)ftr_array_read(arrays[i]), i);
    if (!level_is("off"))
        assert_int_equal(live_now().count, COUNT);
}

enum { THREADS = 8, SHELVES = 64, TURNS = 4000 };
static _Atomic uint64_t shelves[SHELVES];
static ftr_array shared_input;

/* Its first byte says what all of its bytes must be. */
static bool is_intact(ftr_array array) {
    ftr_operand about;
    const uint8_t *bytes = ftr_array_describe(array, &about) ? NULL : ftr_array_read(array);
    return bytes && memcmp(bytes, bytes + 1, (size_t)about.count - 1) == 0;
}

/* Arrays of all sizes are made on one thread and checked and freed on another. */
static void *trade_arrays(void *argument) {
    unsigned seed = *(unsigned *)argument;
    bool intact = true;
    for (int turn = 0; turn < TURNS; turn++) {
        int64_t size = 1 + rand_r(&seed) % (turn % 500 == 0 ? 12 << 20 : 4 << rand_r(&seed) % 15);
        ftr_scope_push(turn % 2 ? "odd" : "even");
        ftr_array array = ftr_array_label(ftr_array_new(FTR_U8, 1, &size), "traded");
        memset(ftr_array_write(array), rand_r(&seed), (size_t)size);
        if (turn % 3 == 0) {
            ftr_array view = ftr_array_slice(array, 0, size / 2, size, 1);
            ftr_array_free(array);
            array = view;
        }
        ftr_array taken = {atomic_exchange(&shelves[rand_r(&seed) % SHELVES], array.id)};
        intact &= !taken.id || is_intact(taken);
        ftr_array_free(taken);
        ftr_array_free(ftr_add(shared_input, shared_input));
        ftr_scope_pop();
        if (turn % 400 == 0 && !level_is("off"))
            ftr_registry_walk(add_up, &(struct tally){0});
        if (turn % 100 == 0)
            ftr_step();
    }
    return intact && ftr_last_status() == FTR_OK ? NULL : argument;
}

TEST(threads_trade_arrays) {
    shared_input = counting(SIZES(10));
    for (unsigned generation = 0; generation < 2; generation++) {
        pthread_t threads[THREADS];
        unsigned seeds[THREADS];
        for (unsigned i = 0; i < THREADS; i++) {
            seeds[i] = generation * THREADS + i;
            assert_int_equal(pthread_create(&threads[i], NULL, trade_arrays, &seeds[i]), 0);
        }
        for (int i = 0; i < THREADS; i++) {
            void *failure;
            pthread_join(threads[i], &failure);
            assert_null(failure);
        }
    }
    for (int i = 0; i < SHELVES; i++)
        assert_ok(ftr_array_free((ftr_array){shelves[i]}));
    if (!level_is("off"))
        assert_int_equal(live_now().count, 1);
}

static ftr_status free_own_input(const ftr_call *call) {
    ftr_array_free(call->in[0].array);
    for (int i = 0; i < 50; i++)
        memset(ftr_array_write(ftr_array_new(FTR_F32, SIZES(3))), 0xFF, 12);
    memcpy(call->out[0].data, call->in[0].data, 12);
    return FTR_OK;
}

TEST(an_input_that_is_freed_outlasts_its_op) {
    ftr_op op = {.name = "frees", .inputs = 1, .outputs = 1, .cpu = free_own_input};
    assert_ok(ftr_op_register(&op));
    ftr_array x = counting(SIZES(3)), out = {0};
    assert_ok(ftr_op_run("frees", &x, 1, &out, 1, NULL));
    assert_floats(out, 0, 1, 2);
}

static ftr_status end_the_thread(const ftr_call *call) {
    if (call->attrs[0].integer)
        pthread_exit(NULL);
    return FTR_OK;
}

static void *run_ender(void *ends) {
    return (void *)(intptr_t)ftr_op_run("ender", NULL, 0, NULL, 0,
                                        FTR_ATTRS(ftr_attr_bool("ends", ends)));
}

TEST(threads_that_end_inside_a_kernel) {
    ftr_op op = {
        .name = "ender", .cpu = end_the_thread, .attrs = FTR_ATTRS(ftr_attr_bool("ends", 0))};
    assert_ok(ftr_op_register(&op));
    for (int left = 70; left >= 0; left--) {
        pthread_t thread;
        void *status;
        assert_int_equal(pthread_create(&thread, NULL, run_ender, left ? &op : NULL), 0);
        pthread_join(thread, &status);
        assert_null(status);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_WORKSPACE(look_up_an_array),
        IN_WORKSPACE(more_arrays_than_one_segment),
        IN_WORKSPACE(threads_trade_arrays),
        IN_WORKSPACE(threads_that_end_inside_a_kernel),
        IN_WORKSPACE(an_input_that_is_freed_outlasts_its_op),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
