/* Planted bugs, each with a correct twin. With WITH_MALLOC the same bugs are plain C on malloc's
 * memory, for the heap tools. Results are printed, since Valgrind waits for a value's use.
 *
 *     planted                         lists them: name, kind of finding, description
 *     planted NAME faulty|correct     runs one */
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SMALL = 10, LARGE = 1 << 18 };

struct vector {
    float *data;
    int64_t count, stride;
};
typedef void loop(struct vector in, struct vector out);

static bool faulty;

/* ---- Arrays, in two ways -------------------------------------------------------------------*/

#ifdef WITH_MALLOC

typedef struct {
    struct vector vector;
    float *owned, *on_device;
} array;

/* Hidden from the compiler and the linter, which would find some of the bugs first. */
static void *(*volatile allocate)(size_t) = malloc;
static void (*volatile release)(void *) = free;

static array make(int64_t count) {
    float *data = allocate((size_t)count * sizeof *data);
    return (array){{data, count, 1}, data, NULL};
}

static array wrap(float *data, int64_t count) {
    return (array){.vector = {data, count, 1}};
}

static array every(array x, int64_t step) {
    float *first = x.vector.data + (step < 0 ? x.vector.count - 1 : 0);
    return (array){.vector = {first, x.vector.count / labs(step), step}};
}

static void destroy(array x) {
    release(x.owned);
    release(x.on_device);
}

static float *writable(array x) {
    return x.vector.data;
}

static const float *readable(array x) {
    if (x.on_device)
        memcpy(x.vector.data, x.on_device, (size_t)x.vector.count * sizeof(float));
    return x.vector.data;
}

static void apply(loop *kernel, array in, array out) {
    kernel(in.vector, out.vector);
}

static void apply_on_device(loop *kernel, array in, array *out) {
    array device = make(out->vector.count);
    apply(kernel, in, device);
    out->on_device = device.owned;
}

#else

#include <functrace.h>

typedef ftr_array array;

static array make(int64_t count) {
    return ftr_array_new(FTR_F32, 1, &count);
}

static array wrap(float *data, int64_t count) {
    return ftr_array_wrap(data, FTR_F32, 1, &count);
}

static array every(array x, int64_t step) {
    return step < 0 ? ftr_array_slice(x, 0, INT64_MAX, INT64_MIN, step)
                    : ftr_array_slice(x, 0, 0, INT64_MAX, step);
}

static void destroy(array x) {
    ftr_array_free(x);
}

static float *writable(array x) {
    return ftr_array_write(x);
}

static const float *readable(array x) {
    return ftr_array_read(x);
}

static struct vector as_vector(const ftr_operand *operand) {
    return (struct vector){operand->data, operand->count, operand->strides[0]};
}

static ftr_status run_loop(const ftr_call *call) {
    ((loop *)call->op->context)(as_vector(call->in), as_vector(call->out));
    return FTR_OK;
}

/* At most once in a process, since the op's name is fixed. */
static void apply(loop *kernel, array in, array out) {
    ftr_op op = {.name = "planted", .inputs = 1, .outputs = 1, .cpu = run_loop, .sim = run_loop};
    op.context = (void *)kernel;
    if (ftr_op_register(&op) != FTR_OK)
        exit(1);
    ftr_op_run(op.name, &in, 1, &out, 1, NULL);
}

static void apply_on_device(loop *kernel, array in, array *out) {
    if (ftr_device_use("sim") != FTR_OK)
        exit(1);
    apply(kernel, in, *out);
}

#endif

/* Holds 0, 1, 2, ... */
static array counted(int64_t count) {
    array x = make(count);
    float *data = writable(x);
    for (int64_t i = 0; i < count; i++)
        data[i] = (float)i;
    return x;
}

static void print(const float *data) {
    for (int i = 0; data && i < SMALL; i++)
        printf("%g\n", data[i]);
}

static void finish(array x) {
    print(readable(x));
    destroy(x);
}

static void try_kernel(loop *kernel) {
    array x = counted(SMALL), y = make(SMALL);
    apply(kernel, x, y);
    finish(x);
    finish(y);
}

static void twice(struct vector in, struct vector out) {
    for (int64_t i = 0; i < in.count; i++)
        out.data[i * out.stride] = 2 * in.data[i * in.stride];
}

/* ---- Bugs in a kernel ----------------------------------------------------------------------*/

static void wild_index(struct vector in, struct vector out) {
    for (int64_t i = 0; i < in.count; i++)
        out.data[faulty ? (i + 1) << 44 : i] = in.data[i];
}

static void changed_input(struct vector in, struct vector out) {
    for (int64_t i = 0; i < in.count; i++)
        out.data[i] = faulty ? (in.data[i] *= 2) : in.data[i] * 2;
}

static void store_past_end(struct vector in, struct vector out) {
    for (int64_t i = 0; i < in.count + faulty; i++)
        out.data[i] = 1;
}

static void load_past_end(struct vector in, struct vector out) {
    for (int64_t i = 0; i < in.count; i++)
        out.data[i] = faulty || i + 1 < in.count ? (float)(in.data[i + 1] > in.data[i]) : 0;
}

static void forgotten_tail(struct vector in, struct vector out) {
    memcpy(out.data, in.data, (size_t)(faulty ? in.count / 4 * 4 : in.count) * sizeof(float));
}

static void division_by_zero(struct vector in, struct vector out) {
    for (int64_t i = 0; i < in.count; i++)
        out.data[i] = 1 / (in.data[i] + (faulty ? 0 : 1e-6F));
}

/* ---- Bugs around one -----------------------------------------------------------------------*/

static void store_past_wrapped(void) {
    float *data = calloc(SMALL, sizeof *data);
    array x = counted(SMALL), y = wrap(data, SMALL);
    apply(store_past_end, x, y);
    finish(x);
    finish(y);
    free(data);
}

static void twice_densely(struct vector in, struct vector out) {
    twice(in, (struct vector){out.data, out.count, 1});
}

static void ignored_strides(void) {
    array x = counted(SMALL / 2), y = counted(SMALL), evens = every(y, 2);
    apply(faulty ? twice_densely : twice, x, evens);
    destroy(x);
    destroy(evens);
    finish(y);
}

static void freed_input(void) {
    array x = counted(SMALL), y = counted(SMALL);
    if (faulty)
        destroy(x);
    apply(twice, x, y);
    if (!faulty)
        destroy(x);
    finish(y);
}

static void use_pointer(int64_t count, bool stores) {
    array x = counted(count);
    float *data = writable(x);
    if (faulty)
        destroy(x);
    if (stores)
        data[5] = -1;
    else
        print(data);
    if (!faulty)
        finish(x);
}

static void store_to_freed(void) {
    use_pointer(SMALL, true);
}

static void load_from_freed(void) {
    use_pointer(SMALL, false);
}

static void load_from_freed_large(void) {
    use_pointer(LARGE, false);
}

static void second_free(void) {
    array x = counted(SMALL);
    finish(x);
    if (faulty)
        destroy(x);
}

static pthread_barrier_t meeting;

/* It pauses, so that the race goes the same way in every run. */
static void twice_slowly(struct vector in, struct vector out) {
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    twice(in, out);
}

static void *work(void *operands) {
    apply(twice_slowly, ((array *)operands)[0], ((array *)operands)[1]);
    return NULL;
}

static void free_during_op(void) {
    array operands[] = {counted(SMALL), make(SMALL)};
    pthread_t worker;
    pthread_barrier_init(&meeting, NULL, 2);
    pthread_create(&worker, NULL, work, operands);
    pthread_barrier_wait(&meeting);
    if (faulty)
        destroy(operands[0]);
    pthread_barrier_wait(&meeting);
    pthread_join(worker, NULL);
    if (!faulty)
        destroy(operands[0]);
    finish(operands[1]);
}

static void stale_pointer(void) {
    array x = counted(SMALL), y = counted(SMALL);
    const float *data = readable(y);
    apply_on_device(twice, x, &y);
    print(faulty ? data : readable(y));
    destroy(x);
    destroy(y);
}

static void reversal_in_place(void) {
    array x = counted(SMALL), y = counted(SMALL), reversed = every(x, -1);
    apply(twice, reversed, faulty ? x : y);
    destroy(reversed);
    finish(x);
    finish(y);
}

static void unwritten_input(void) {
    array x = faulty ? make(SMALL) : counted(SMALL), y = make(SMALL);
    apply(twice, x, y);
    destroy(x);
    finish(y);
}

static void half_filled(void) {
    array x = make(SMALL);
    memset(writable(x), 0, (faulty ? SMALL / 2 : SMALL) * sizeof(float));
    finish(x);
}

static void impossible_size(void) {
    finish(faulty ? make((int64_t)1 << 46) : counted(SMALL));
}

/* Several, since a pointer left on the stack can hide one from a scan of memory. */
static void lost_arrays(void) {
    for (int i = 0; i < 4; i++) {
        array x = counted(SMALL);
        print(readable(x));
        if (!faulty)
            destroy(x);
    }
}

#define IN_KERNEL(function) #function, function, NULL
#define IN_PROGRAM(function) #function, NULL, function

static const struct bug {
    const char *name;
    loop *kernel;
    void (*program)(void);
    const char *kind, *description;
} bugs[] = {
    {IN_KERNEL(wild_index), "crash", "store at a wild index"},
    {IN_KERNEL(changed_input), "input-mutated", "kernel changes its input"},
    {IN_KERNEL(store_past_end), "out-of-bounds", "store past the end"},
    {IN_PROGRAM(store_past_wrapped), "out-of-bounds", "store past the end of wrapped memory"},
    {IN_KERNEL(load_past_end), "out-of-bounds", "load past the end"},
    {IN_PROGRAM(ignored_strides), "out-of-bounds", "store between a view's elements"},
    {IN_PROGRAM(freed_input), "use-after-free", "op on a freed array"},
    {IN_PROGRAM(store_to_freed), "use-after-free", "store to a freed small buffer"},
    {IN_PROGRAM(load_from_freed), "use-after-free", "load from a freed small buffer"},
    {IN_PROGRAM(load_from_freed_large), "use-after-free", "load from a freed large buffer"},
    {IN_PROGRAM(second_free), "double-free", "second free"},
    {IN_PROGRAM(free_during_op), "race", "free during another thread's op"},
    {IN_PROGRAM(stale_pointer), "stale-copy", "host load after a device op"},
    {IN_PROGRAM(reversal_in_place), "overlap", "output overlaps the input"},
    {IN_PROGRAM(unwritten_input), "uninitialized-read", "op on an unwritten array"},
    {IN_PROGRAM(half_filled), "uninitialized-read", "half filled through a pointer"},
    {IN_KERNEL(forgotten_tail), "unwritten-output", "kernel forgets the tail"},
    {IN_PROGRAM(impossible_size), "memory-limit", "request for 256 TiB"},
    {IN_PROGRAM(lost_arrays), "leak", "arrays never freed"},
    {IN_KERNEL(division_by_zero), "non-finite", "division by zero"},
    {.name = NULL},
};

int main(int argc, char **argv) {
    for (const struct bug *bug = bugs; bug->name; bug++) {
        if (argc == 1) {
            printf("%s %s %s\n", bug->name, bug->kind, bug->description);
        } else if (argc == 3 && strcmp(argv[1], bug->name) == 0) {
            faulty = strcmp(argv[2], "faulty") == 0;
            if (bug->kernel)
                try_kernel(bug->kernel);
            else
                bug->program();
            return 0;
        }
    }
    return argc == 1 ? 0 : 2;
}
