/* Captured stacks against libgcc's unwinder, through every kind of frame in random orders. It is
 * built with and without optimisation and frame pointers. The arguments are two plugins. */
#include "support.h"

#include <alloca.h>
#include <dlfcn.h>
#include <functrace/hooks.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <unwind.h>

enum { MAX_DEPTH = 1100 };
#define FRAME __attribute__((noinline)) static void

struct walk {
    uintptr_t addresses[MAX_DEPTH];
    int count;
};

static char **plugins;
static _Thread_local unsigned seed = 1;
static _Thread_local int checked, wrong, last_count;

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *argument) {
    struct walk *walk = argument;
    int interrupted;
    uintptr_t pc = _Unwind_GetIPInfo(context, &interrupted);
    if (pc && walk->count < MAX_DEPTH)
        walk->addresses[walk->count++] = pc - !interrupted;
    return _URC_NO_REASON;
}

static bool is_frame_at(ftr_frame frame, uintptr_t address) {
    struct dl_find_object object;
    if (_dl_find_object((void *)address, &object) != 0 || !frame.module)
        return false;
    const char *name = object.dlfo_link_map->l_name;
    return frame.offset == address - object.dlfo_link_map->l_addr &&
           (!strstr(name, "plugin") || strcmp(basename(name), basename(frame.module)) == 0);
}

/* The innermost frame differs, since the two walks begin at different calls. */
FRAME compare_stacks(void) {
    static _Thread_local ftr_frame frames[MAX_DEPTH];
    static _Thread_local struct walk walk;
    walk.count = 0;
    _Unwind_Backtrace(note_frame, &walk);
    last_count = ftr_stack_frames(ftr_hook_stack(), frames, MAX_DEPTH);
    bool same = last_count == walk.count || (walk.count > 1024 && last_count > 1020);
    for (int i = 1; same && i < last_count; i++)
        same = is_frame_at(frames[i], walk.addresses[i]);
    checked++;
    wrong += !same;
}

static void descend(int depth);

static void keep(volatile void *memory) {
    __asm__ volatile("" : : "r"(memory) : "memory");
}

FRAME plain(int depth) {
    descend(depth);
    keep(NULL);
}

FRAME large(int depth) {
    char room[40000];
    keep(room);
    descend(depth);
    keep(room);
}

FRAME with_alloca(int depth) {
    char *room = alloca(1 + (size_t)rand_r(&seed) % 3000);
    keep(room);
    descend(depth);
    keep(room);
}

FRAME aligned(int depth) {
    _Alignas(256) char room[256];
    keep(room);
    descend(depth);
    keep(room);
}

/* gcc then reaches the caller's frame through a pointer that it saves in this one. */
FRAME aligned_with_alloca(int depth) {
    _Alignas(64) char room[64];
    char *more = alloca(1 + (size_t)rand_r(&seed) % 500);
    keep(room);
    keep(more);
    descend(depth);
    keep(more);
}

/* Without frame pointers, one of these values lives in rbp. */
FRAME using_every_register(int depth) {
    int a = rand_r(&seed), b = rand_r(&seed), c = rand_r(&seed), d = rand_r(&seed);
    int e = rand_r(&seed), f = rand_r(&seed), g = rand_r(&seed);
    descend(depth);
    __asm__ volatile("" : : "r"(a), "r"(b), "r"(c), "r"(d), "r"(e), "r"(f), "r"(g));
}

static _Thread_local int handed_depth;

static int compare_in_libc(const void *a, const void *b) {
    descend(handed_depth);
    return a != b;
}

FRAME through_libc(int depth) {
    handed_depth = depth;
    qsort((int[]){1, 2}, 2, sizeof(int), compare_in_libc);
    keep(NULL);
}

static void on_signal(int number) {
    descend(handed_depth);
    keep(&number);
}

FRAME through_a_signal(int depth) {
    handed_depth = depth;
    raise(SIGUSR1);
    keep(NULL);
}

static void descend(int depth) {
    static void (*const kinds[])(int) = {plain,
                                         large,
                                         with_alloca,
                                         aligned,
                                         through_libc,
                                         aligned_with_alloca,
                                         using_every_register};
    if (depth == 0)
        compare_stacks();
    else if (rand_r(&seed) % 50 == 0)
        through_a_signal(depth - 1);
    else
        kinds[rand_r(&seed) % 7](depth - 1);
}

/* Shallow paths come up again and again, so both known and new stacks are tested. */
static void *wander(void *failed) {
    for (int i = 0; i < 4000; i++)
        descend(i % 10 ? i % 4 : 12);
    return checked >= 4000 && !wrong ? NULL : failed;
}

TEST(every_kind_of_frame) {
    assert_null(wander(&seed));
}

TEST(on_several_threads) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, wander, threads), 0);
    for (int i = 0; i < 4; i++) {
        void *failure;
        pthread_join(threads[i], &failure);
        assert_null(failure);
    }
}

FRAME recurse(int depth) {
    if (depth)
        recurse(depth - 1);
    else
        compare_stacks();
    keep(NULL);
}

TEST(deep_stacks_keep_their_innermost_frames) {
    for (int depth = 900; depth <= 1500; depth += 300) {
        recurse(depth);
        recurse(depth);
        assert_in_range(last_count, 900, 1024);
    }
    assert_int_equal(wrong, 0);
}

/* The two have their calls at the same offsets, but frames of different sizes. */
TEST(a_plugin_that_takes_anothers_place) {
    void *functions[4];
    for (int i = 0; i < 4; i++) {
        void *plugin = dlopen(plugins[i % 2], RTLD_NOW);
        assert_non_null(plugin);
        functions[i] = dlsym(plugin, "call_back");
        for (int repeat = 0; repeat < 3; repeat++)
            ((void (*)(void (*)(void)))functions[i])(compare_stacks);
        dlclose(plugin);
    }
    assert_int_equal(wrong, 0);
    if (functions[2] != functions[3])
        skip(); /* the loader chose another address, so this proved nothing */
}

int main(int argc, char **argv) {
    if (argc != 3 || ftr_option_set("level", "leaks") != FTR_OK)
        return 2;
    plugins = argv + 1;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_NODEFER}, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_frame),
        cmocka_unit_test(on_several_threads),
        cmocka_unit_test(deep_stacks_keep_their_innermost_frames),
        cmocka_unit_test(a_plugin_that_takes_anothers_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
