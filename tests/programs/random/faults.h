/* Faults, each on a random layout. Before it strikes, a fault prints the fields of its finding
 * that chance decides, as lines of a name and some JSON. */
#pragma once

#include "steps.h"

#include <inttypes.h>

/* What the op "suspect" does besides copying its input. */
static struct {
    void (*misdeed)(const ftr_call *call);
    int64_t skip_from, skip_to; /* offsets in the output */
    int64_t offset;             /* from an operand's first element */
    char *address;
    ftr_array rival;
} plan;

static ftr_status suspect(const ftr_call *call) {
    for (int64_t k = 0; k < call->out->count; k++)
        if (offset_of(call->out, k) < plan.skip_from || offset_of(call->out, k) >= plan.skip_to)
            copy_element(call->out, k, call->in, k);
    if (plan.misdeed)
        plan.misdeed(call);
    return FTR_OK;
}

static bool variant(const char *word) {
    return strstr(argument, word);
}

static void foretell(const char *field, int64_t number) {
    printf("%s %" PRId64 "\n", field, number);
}

static void foretell_element(const char *field, ftr_array array, int64_t k) {
    ftr_operand x = about(array);
    printf("array %" PRIu64 "\n%s [", array.id, field);
    for (int64_t axis = 0, rest = x.count; axis < x.rank; k %= rest, axis++)
        printf("%s%" PRId64, axis ? "," : "", k / (rest /= x.shape[axis]));
    puts("]");
}

static OWN_FRAME void attempt(const char *op, ftr_array x, ftr_array out, ftr_status expected) {
    EXPECT(ftr_op_run(op, &x, 1, &out, 1, NULL) == expected); /* @call */
}

static void store(volatile char *address, int value) {
    *address = (char)value; /* @store */
}

/* The lowest bit, so that a float stays finite. */
static void flip(char *address) {
    store(address, *address ^ 1);
}

static void load(const volatile char *address) {
    checksum += (uint64_t)*address; /* @load */
}

static void release(ftr_array x, ftr_status expected) {
    EXPECT(ftr_array_free(x) == expected); /* @free */
}

static char *planned(const ftr_operand *x) {
    return (char *)x->data + plan.offset * width(x);
}

static void flip_input(const ftr_call *call) {
    flip(plan.address ? plan.address : planned(call->in));
}

static void flip_output(const ftr_call *call) {
    flip(planned(call->out));
}

static void flip_shape(const ftr_call *call) {
    flip((char *)(below(2) ? call->in->shape : call->in->strides));
}

static void crash(const ftr_call *call) {
    (void)call;
    if (variant("abort"))
        abort(); /* @abort */
    store(plan.address, 0);
}

static struct form some_form(int64_t least_bytes) {
    ftr_dtype dtype = random_dtype();
    return sized_form(dtype, least_bytes + random_bytes());
}

static struct placed some_own(int64_t least_bytes) {
    struct form form = some_form(least_bytes);
    return place(form, below(2) ? COPIED : PIECES);
}

/* Picks an element of a view, and returns its number. */
static int64_t aim(ftr_array view) {
    ftr_operand x = about(view);
    int64_t k = ONE_OF(int64_t, 0, x.count - 1, below(x.count), below(x.count));
    plan.offset = offset_of(&x, k);
    return k;
}

/* Through a pointer, the finding names the array that made the buffer. */
static char *aim_through(ftr_operand pointer, struct placed x) {
    aim(x.view);
    foretell_element("element", x.base, x.first + plan.offset);
    return planned(&pointer);
}

static ftr_array only_element(ftr_array view, int64_t k) {
    ftr_operand x = about(view);
    for (int axis = x.rank - 1; axis >= 0; k /= x.shape[axis--])
        view = made(ftr_array_slice(view, axis, k % x.shape[axis], k % x.shape[axis] + 1, 1));
    return view;
}

static void plant_crash(void) {
    struct form form = some_form(0);
    plan.misdeed = crash;
    plan.address = (char *)(8 + below(4000));
    attempt("suspect", input_like(form), maybe_output(form), FTR_OK);
}

static void plant_mutation(void) {
    struct form form = some_form(8);
    enum storage own = below(2) ? COPIED : PIECES;
    struct placed x = place(form, variant("wrapped")    ? WRAPPED
                                  : variant("constant") ? CONSTANT
                                                        : own);
    if (variant("read_pointer")) {
        ftr_operand pointer = reading(x.view);
        foretell_element("element", x.view, aim(x.view));
        flip(planned(&pointer));
        return;
    }
    ftr_array out = maybe_output(form);
    use_device(variant("device"));
    plan.misdeed = variant("shape") ? flip_shape : flip_input;
    if (!variant("shape"))
        foretell_element("element", x.view, aim(x.view));
    if (variant("write_pointer")) {
        ftr_operand pointer = writing(x.view);
        plan.address = planned(&pointer);
    }
    attempt("suspect", x.view, out, FTR_INPUT_MUTATED);
}

static void plant_overrun(void) {
    struct placed x = some_own(0);
    ftr_operand base = about(x.base);
    int64_t beyond = below(32 / width(&base)); /* the narrowest red zone */
    plan.offset = (variant("before") ? -1 - beyond : base.count + beyond) - x.first;
    if (variant("uploaded")) { /* the red zones then lie on pages that stop stale stores */
        writing(x.base);
        use_device(true);
        attempt("suspect", x.view, none, FTR_OK);
    }
    bool by_pointer = variant("pointer");
    foretell("array", (int64_t)(by_pointer ? x.base : x.view).id);
    printf("element [%" PRId64 "]\n", plan.offset + (by_pointer ? x.first : 0));
    if (by_pointer) {
        ftr_operand pointer = variant("read") ? reading(x.view) : writing(x.view);
        overdue = variant("read") ? FTR_OK : FTR_OUT_OF_BOUNDS;
        flip(planned(&pointer));
    } else if (variant("input")) {
        use_device(false);
        plan.misdeed = flip_input;
        attempt("suspect", x.view, none, FTR_OUT_OF_BOUNDS);
    } else {
        plan.misdeed = flip_output;
        attempt("suspect", input_like(form_of(x.view)), x.view, FTR_OUT_OF_BOUNDS);
    }
}

/* A store next to an element of the view, to one that is only in the buffer. */
static void plant_stray(void) {
    struct placed x;
    for (bool found = false; !found;) {
        x = place(some_form(0), COPIED);
        ftr_operand view = about(x.view);
        aim(x.view);
        plan.offset += below(2) ? 1 : -1;
        found = x.first + plan.offset >= 0 && x.first + plan.offset < about(x.base).count;
        for (int64_t k = 0; found && k < view.count; k++)
            found = offset_of(&view, k) != plan.offset;
    }
    foretell("array", (int64_t)x.view.id);
    printf("element [%" PRId64 "]\n", plan.offset);
    plan.misdeed = flip_output;
    attempt("suspect", input_like(form_of(x.view)), x.view, FTR_OUT_OF_BOUNDS);
}

static void plant_dead_id(void) {
    ftr_array x = input_like(some_form(0));
    foretell("array", (int64_t)x.id);
    release(x, FTR_OK);
    step_combine();
    if (variant("twice"))
        release(x, FTR_DOUBLE_FREE);
    else
        attempt("cast", x, none, FTR_USE_AFTER_FREE);
}

static void plant_dead_pointer(void) {
    SUCCEED(ftr_workspace_open());
    struct placed x;
    for (bool found = false; !found;) {
        x = some_own(variant("large") ? LARGE_BYTES : 0);
        ftr_operand base = about(x.base);
        found = variant("large") || base.count * width(&base) < LARGE_BYTES;
    }
    char *address = aim_through(variant("read") ? reading(x.view) : writing(x.view), x);
    SUCCEED(ftr_workspace_close()); /* @close */
    overdue = variant("large") || variant("read") ? FTR_OK : FTR_USE_AFTER_FREE;
    step_combine();
    if (variant("load"))
        load(address);
    else
        store(address, 1);
}

static void *intrude(void *unused) {
    ftr_array x = plan.rival;
    SUCCEED(ftr_workspace_open());
    if (variant("free"))
        release(x, FTR_RACE);
    else if (variant("pointer"))
        (void)(variant("read") ? ftr_array_read(x) : ftr_array_write(x)); /* @ask */
    else
        attempt("cast", x, variant("read") ? output_like(form_of(x)) : x, FTR_RACE);
    SUCCEED(ftr_workspace_close());
    return unused;
}

static void wait_for_intruder(const ftr_call *call) {
    (void)call;
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, intrude, NULL) == 0);
    pthread_join(thread, NULL);
}

static void plant_race(void) {
    ftr_array in = some_own(0).view, out = output_like(form_of(in));
    ftr_array target = variant("read") ? out : in;
    int64_t k = aim(target);
    plan.rival = variant("free") ? in : only_element(target, k);
    foretell("array", (int64_t)plan.rival.id);
    plan.misdeed = wait_for_intruder;
    use_device(false); /* a device kernel may not wait for a thread */
    attempt("suspect", in, out, FTR_RACE);
}

/* Loads are stopped only if the pointer or the op covers the buffer. A write pointer to part of one
 * is never stale, since the host's copy then stays the current one. */
static void plant_stale(void) {
    struct placed x = place(some_form(0), COPIED);
    bool loads = variant("load"), points_to_part = loads && below(2);
    ftr_operand pointer = loads ? reading(points_to_part ? x.view : x.base) : writing(x.base);
    pointer.data = (char *)pointer.data + (points_to_part ? 0 : x.first * width(&pointer));
    char *address = aim_through(pointer, x);
    ftr_array used = points_to_part ? x.base : x.view;
    ftr_array out = loads ? used : output_like(form_of(used));
    use_device(true);
    attempt("cast", used, out, FTR_OK);
    if (loads)
        load(address);
    else
        store(address, 1);
}

static void plant_overlap(void) {
    struct form form = some_form(8);
    int axis = 0;
    while (form.shape[axis] < 2)
        axis++;
    ftr_array out = output_like(form), in = reversed(out, axis);
    if (variant("broadcast")) {
        in = input_like(form);
        out = made(ftr_array_broadcast(ftr_array_slice(out, axis, 0, 1, 1), form.rank, form.shape));
    }
    foretell("array", (int64_t)out.id);
    attempt("cast", in, out, FTR_OVERLAP);
}

/* All is written but one element. */
static void plant_uninitialized(void) {
    ftr_array x = place(some_form(0), BLANK).view, rest = x;
    struct form form = form_of(x);
    int64_t k = aim(x), after = about(x).count;
    for (int axis = 0; axis < form.rank; axis++) {
        int64_t index = k / (after /= form.shape[axis]) % form.shape[axis];
        write_in_pieces(made(ftr_array_slice(rest, axis, 0, index, 1)));
        write_in_pieces(made(ftr_array_slice(rest, axis, index + 1, INT64_MAX, 1)));
        rest = made(ftr_array_slice(rest, axis, index, index + 1, 1));
    }
    foretell_element("element", x, k);
    attempt("suspect", x, none, FTR_UNINITIALIZED_READ);
}

static int64_t next_offset(const ftr_operand *x, int64_t from) {
    int64_t next = INT64_MAX;
    for (int64_t k = 0, offset; k < x->count; k++)
        next = (offset = offset_of(x, k)) >= from && offset < next ? offset : next;
    return next;
}

/* One element is enough for a pure op; another must leave 8 bytes, in the order of memory. */
static void plant_unwritten(void) {
    struct form form = some_form(8);
    ftr_array out = output_like(form);
    ftr_operand x = about(out);
    int64_t length = variant("pure") ? 1 : 8 / width(&x), k = 0;
    for (int64_t left = length; left;) {
        k = aim(out);
        plan.skip_from = plan.skip_to = plan.offset;
        for (left = length; left && next_offset(&x, plan.skip_to) < INT64_MAX; left--)
            plan.skip_to = next_offset(&x, plan.skip_to) + 1;
    }
    if (length == 1)
        foretell_element("element", out, k);
    foretell("array", (int64_t)out.id);
    foretell("elements", length);
    attempt(variant("pure") ? "pure_suspect" : "suspect", input_like(form), out,
            FTR_UNWRITTEN_OUTPUT);
}

/* More than the test's limits of 1 GiB, or than any address space. */
static void plant_excess(void) {
    ftr_array x = input_like((struct form){random_dtype(), 1, {1 + below(16)}});
    int64_t rows = variant("full") ? 1LL << 48 : 1LL << 31;
    ftr_array huge = made(ftr_array_broadcast(x, SIZES(rows, about(x).count)));
    ftr_operand y = about(huge);
    foretell("bytes", y.count * width(&y));
    use_device(variant("device"));
    attempt("suspect", huge, none, FTR_OUT_OF_MEMORY);
}

static void plant_leak(void) {
    ftr_array x = take(false).array;
    ftr_operand y = about(x);
    if (y.count)
        foretell("bytes", y.count * width(&y));
    ftr_workspace_keep(made(ftr_maximum(x, x))); /* @leak */
}

static void plant_infinity(void) {
    ftr_dtype dtype = (ftr_dtype)(FTR_F16 + below(4));
    struct form form = sized_form(dtype, random_bytes());
    ftr_array x = place(form, below(2) ? COPIED : WRAPPED).view;
    ftr_array out = below(2) ? x : output_like(form);
    int64_t k = aim(x);
    ftr_array one = only_element(x, k);
    run("subtract", one, one, one, NULL);
    foretell_element("element", out, k);
    attempt("log", x, out, FTR_OK);
}

static const struct scenario faults[] = {
    {"crash", plant_crash},         {"mutation", plant_mutation},
    {"overrun", plant_overrun},     {"stray", plant_stray},
    {"dead_id", plant_dead_id},     {"dead_pointer", plant_dead_pointer},
    {"race", plant_race},           {"stale", plant_stale},
    {"overlap", plant_overlap},     {"uninitialized", plant_uninitialized},
    {"unwritten", plant_unwritten}, {"excess", plant_excess},
    {"leak", plant_leak},           {"infinity", plant_infinity}};

/* A fault's name, then the words that choose its variant. */
static void plant(const char *fault) {
    register_op((ftr_op){"suspect", 1, 1, suspect, .sim = suspect});
    register_op((ftr_op){"pure_suspect", 1, 1, suspect, suspect, .pure = true});
    for (const struct scenario *at = faults; at < faults + COUNT(faults); at++) {
        if (strncmp(fault, at->name, strlen(at->name)) != 0)
            continue;
        argument = fault + strlen(at->name);
        at->run();
        return;
    }
    exit(2);
}
