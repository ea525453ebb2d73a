/* The steps of a correct program. They take arrays from a pool, and put their results there. */
#pragma once

#include "arrays.h"

#include <pthread.h>

enum { POOL = 6, THREADS = 4 };

static struct pooled {
    ftr_array array;
    bool writable;
} pool[POOL];
static _Thread_local uint64_t checksum;

static void add_to_checksum(ftr_operand x) {
    for (int64_t k = 0; k < x.count; k++) {
        uint64_t value = 0;
        memcpy(&value, element(&x, k), (size_t)width(&x));
        checksum = (checksum ^ checksum >> 29 ^ value) * 0x9E3779B97F4A7C15U + 1;
    }
}

static void copy_element(const ftr_operand *to, int64_t k, const ftr_operand *from, int64_t j) {
    memmove(element(to, k), element(from, j), (size_t)width(to));
}

static ftr_status weave(const ftr_call *call) {
    for (int64_t k = 0; k < call->out->count; k++)
        copy_element(call->out, k, &call->in[k % 2], k);
    return FTR_OK;
}

static ftr_status mirror(const ftr_call *call) {
    const ftr_operand *x = call->in;
    ftr_operand spare;
    SUCCEED(ftr_call_temporary(call, x->dtype, x->rank, x->shape, &spare));
    for (int64_t k = 0; k < x->count; k++)
        copy_element(&spare, k, x, x->count - 1 - k);
    for (int64_t k = 0; k < x->count; k++)
        copy_element(x, k, &spare, k);
    return FTR_OK;
}

static ftr_status delegate(const ftr_call *call) {
    ftr_array in[] = {call->in[0].array, call->in[1].array}, out = call->out->array;
    return ftr_op_run("minimum", in, 2, &out, 1, NULL);
}

static void register_op(ftr_op op) {
    op.dtypes = FTR_ANY_DTYPE;
    SUCCEED(ftr_op_register(&op));
}

static void register_correct_ops(void) {
    register_op((ftr_op){"weave", 2, 1, weave, weave, .in_place = true, .pure = true});
    register_op((ftr_op){"host_weave", 2, 1, weave, .in_place = true});
    register_op((ftr_op){"delegate", 2, 1, delegate, delegate, .in_place = true});
    register_op((ftr_op){"mirror", 1, 0, mirror, mirror, .updates = 1});
}

static void use_device(bool sim) {
    SUCCEED(ftr_device_use(sim ? "sim" : "cpu"));
}

static ftr_array run(const char *op, ftr_array x, ftr_array y, ftr_array out,
                     const ftr_attr *attrs) {
    SUCCEED(ftr_op_run(op, (ftr_array[]){x, y}, y.id ? 2 : 1, &out, 1, attrs));
    return out;
}

static const ftr_array none;

static ftr_array capped(ftr_array x) {
    return run("minimum", x, ftr_array_scalar(about(x).dtype, LARGEST), x, NULL);
}

/* Any op that gives a result of its inputs' form, and may work in place. */
static ftr_array combine(ftr_array x, ftr_array y, ftr_array out) {
    ftr_dtype dtype = about(x).dtype;
    if (dtype >= FTR_F16 && !below(4))
        return run(ONE_OF(const char *, "sqrt", "tanh", "sigmoid", "relu"), x, none, out, NULL);
    if (dtype != FTR_BOOL && !below(4))
        return capped(run("add", x, y, out, NULL));
    return run(ONE_OF(const char *, "maximum", "assign", "weave", "host_weave", "delegate"), x, y,
               out, NULL);
}

/* Results are read only now and then, so that others stay on the device. */
static void keep(ftr_array x, bool writable) {
    if (!below(3))
        add_to_checksum(reading(x));
    struct pooled *slot = &pool[below(POOL)];
    ftr_array old = slot->array;
    *slot = (struct pooled){ftr_workspace_keep(made(ftr_array_transpose(x, NULL))), writable};
    SUCCEED(ftr_array_free(old));
}

static struct pooled take(bool to_write) {
    struct pooled x = pool[below(POOL)];
    if (x.array.id) /* a view of its own, since the step may empty that slot */
        x.array = random_view(made(ftr_array_transpose(x.array, NULL)), &x.writable);
    if (x.array.id && (x.writable || !to_write) && below(about(x.array).count > 1 ? 4 : 2))
        return x;
    ftr_dtype dtype = random_dtype();
    struct form form = sized_form(dtype, random_bytes());
    if (!below(12))
        form.shape[below(form.rank)] = 0;
    enum storage storage = (enum storage)below(to_write ? CONSTANT : BLANK);
    return (struct pooled){place(form, storage).view, storage != CONSTANT};
}

static ftr_array maybe_output(struct form form) {
    return below(2) ? output_like(form) : none;
}

static void step_combine(void) {
    struct pooled x = take(false);
    struct form form = form_of(x.array);
    ftr_array y = form.rank && !below(3) ? reversed(x.array, 0) : input_like(form);
    keep(combine(x.array, y, maybe_output(form)), true);
    keep(x.array, x.writable);
}

static void step_in_place(void) {
    ftr_array x = take(true).array;
    if (below(4))
        combine(x, below(4) ? input_like(form_of(x)) : x, x);
    else
        SUCCEED(ftr_op_run("mirror", &x, 1, NULL, 0, NULL));
    keep(x, true);
}

static void step_cast(void) {
    ftr_array x = take(false).array;
    struct form form = form_of(x);
    form.dtype = random_dtype();
    const ftr_attr *attrs = FTR_ATTRS(ftr_attr_dtype("dtype", form.dtype));
    keep(run("cast", x, none, maybe_output(form), attrs), true);
}

static void step_along_an_axis(void) {
    ftr_array x = take(false).array;
    struct form form = form_of(x);
    int axis = (int)below(form.rank);
    if (!form.rank || !form.shape[axis])
        return;
    const ftr_attr *along = FTR_ATTRS(ftr_attr_int("axis", axis));
    const ftr_attr *over = FTR_ATTRS(ftr_attr_int("axes", axis));
    keep(capped(run(ONE_OF(const char *, "mean", "max", "argmin"), x, none, none, over)), true);
    if (form.dtype >= FTR_F16)
        keep(run("softmax", x, none, maybe_output(form), along), true);
    int64_t picks[] = {-1, below(form.shape[axis]), 0};
    form.shape[axis] = COUNT(picks);
    ftr_array indices = made(ftr_array_from(picks, FTR_I64, SIZES(COUNT(picks))));
    keep(run("gather", x, indices, maybe_output(form), along), true);
}

static void step_matmul(void) {
    ftr_array x = take(false).array;
    struct form form = form_of(x);
    if (form.dtype < FTR_F32 || !form.rank)
        return;
    ftr_array y = input_like((struct form){form.dtype, 2, {form.shape[form.rank - 1], 3}});
    form.shape[form.rank - 1] = 3;
    keep(capped(run("matmul", x, y, maybe_output(form), NULL)), true);
}

/* A pointer outlives ops on other elements, and a read pointer also ops that read its own. */
static void step_pointers(void) {
    ftr_array x = take(true).array;
    if (!about(x).rank)
        return;
    int axis = (int)below(about(x).rank);
    bool interleaved = below(2), writes = below(2);
    ftr_array held = part_of(x, axis, 0, 2, interleaved),
              rest = part_of(x, axis, 1, 2, interleaved);
    ftr_operand pointer = writes ? writing(held) : reading(held);
    combine(rest, input_like(form_of(rest)), rest);
    if (writes)
        fill(pointer);
    else
        keep(combine(held, held, none), true);
    add_to_checksum(pointer);
    keep(x, true);
}

struct worker {
    pthread_t thread;
    pthread_barrier_t *start;
    ftr_array shared, in, out;
    uint64_t seed, checksum;
};

static void *work(void *context) {
    struct worker *worker = context;
    random_state = worker->seed;
    SUCCEED(ftr_workspace_open());
    for (int round = 0; round < 3; round++) {
        use_device(!below(3));
        pthread_barrier_wait(worker->start);
        if (below(3))
            combine(round && below(2) ? worker->out : worker->in, worker->in, worker->out);
        else
            fill(writing(worker->out));
        if (!below(3))
            add_to_checksum(reading(below(2) ? worker->out : worker->shared));
        if (!below(3))
            add_to_checksum(reading(combine(worker->shared, worker->shared, none)));
    }
    SUCCEED(ftr_workspace_close());
    worker->checksum = checksum;
    return NULL;
}

static void step_threads(void) {
    ftr_array in = take(false).array;
    struct form form = form_of(in);
    if (!form.rank)
        return;
    ftr_array out = output_like(form);
    int axis = (int)below(form.rank), count = 2 + (int)below(THREADS - 1);
    bool interleaved = below(2);
    struct worker workers[THREADS];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, (unsigned)count);
    for (int i = 0; i < count; i++) {
        workers[i] = (struct worker){.start = &start,
                                     .shared = in,
                                     .in = part_of(in, axis, i, count, interleaved),
                                     .out = part_of(out, axis, i, count, interleaved),
                                     .seed = (uint64_t)below(INT32_MAX)};
        EXPECT(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    }
    for (int i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        checksum += workers[i].checksum;
    }
    pthread_barrier_destroy(&start);
    add_to_checksum(reading(out));
    keep(out, true);
}

/* The last one is for programs with threads. */
static void (*const steps[])(void) = {step_combine,       step_in_place, step_cast,   step_matmul,
                                      step_along_an_axis, step_pointers, step_threads};
