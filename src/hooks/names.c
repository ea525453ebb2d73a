/* What the workload and the client name: steps, scopes, labels, ops, layouts and stacks. */
#include "check/trap.h"
#include "hooks/process.h"
#include "trace/events.h"
#include "trace/journal.h"
#include "trace/stack.h"
#include "trace/timeline.h"

#include <string.h>

const char *ftr_dtype_name(ftr_dtype dtype) {
    return dtype_name(dtype);
}

size_t ftr_dtype_size(ftr_dtype dtype) {
    return dtype_is_valid(dtype) ? (size_t)dtype_size(dtype) : 0;
}

uint32_t ftr_hook_name(const char *text) {
    bool usable = ftr_hook_start()->recording && text && strlen(text) <= FTR_MAX_NAME;
    return usable ? journal_name(text) : 0;
}

uint32_t ftr_hook_layout(ftr_dtype dtype, int rank, const int64_t *shape, const int64_t *strides) {
    if (!ftr_hook_start()->recording || !dtype_is_valid(dtype) || rank < 0 || rank > FTR_MAX_RANK ||
        (rank && !shape))
        return 0;
    union {
        struct layout layout;
        char room[sizeof(struct layout) + sizeof(int64_t[2][FTR_MAX_RANK])];
    } scratch;
    struct layout *layout = &scratch.layout;
    for (int axis = 0; axis < rank; axis++) {
        layout->sizes[axis] = shape[axis];
        layout->sizes[rank + axis] = strides ? strides[axis] : 0;
    }
    if (!strides)
        dense_strides(rank, shape, layout->sizes + rank);
    struct geometry geometry;
    if (!geometry_measure(dtype, rank, shape, layout->sizes + rank, &geometry))
        return 0;
    *layout = (struct layout){dtype, (uint32_t)rank, geometry.low, geometry.high};
    return journal_intern(ENTRY_LAYOUT, layout, sizeof *layout + sizeof(int64_t[2]) * (size_t)rank);
}

uint32_t ftr_hook_stack(void) {
    return thread_enter() && options.settings.recording ? CALLER_STACK() : 0;
}

void ftr_step(void) {
    struct thread *thread = thread_enter();
    if (!thread)
        return;
    traps_settle();
    if (options.events)
        EVENT(thread, EVENT_STEP, CALLER_STACK(), current_step());
    if (options.settings.recording)
        timeline_offer(thread, SAMPLE_STEP);
    trace_header->step++;
}

static ftr_status check_name(const char *function, const char *name, size_t before) {
    if (!name)
        return ftr_fail(FTR_INVALID_ARGUMENT, "%s: the name is NULL", function);
    if (before + strnlen(name, FTR_MAX_NAME + 1) > FTR_MAX_NAME)
        return ftr_fail(FTR_TOO_LARGE, "%s: \"%.40s\" makes a name of more than %d bytes", function,
                        name, FTR_MAX_NAME);
    return FTR_OK;
}

ftr_status ftr_scope_push(const char *name) {
    struct thread *thread = thread_enter();
    if (!thread)
        return FTR_OUT_OF_MEMORY;
    if (thread->scope_depth == FTR_MAX_SCOPES)
        return ftr_fail(FTR_TOO_LARGE, "scopes may nest at most %d deep", FTR_MAX_SCOPES);
    /* The path is kept at every level, so that every level refuses the same names. */
    size_t outer_length = thread->scope_length, start = outer_length + (outer_length > 0);
    ftr_status status = check_name("ftr_scope_push", name, start);
    if (status != FTR_OK)
        return status;
    thread->outer_scopes[thread->scope_depth++] =
        (struct outer_scope){thread->scope, thread->scope_length};
    thread->scope_path[outer_length] = '/';
    thread->scope_length =
        (uint32_t)(stpcpy(thread->scope_path + start, name) - thread->scope_path);
    thread->scope = options.settings.recording ? journal_name(thread->scope_path) : 0;
    thread->context_stale = true;
    return FTR_OK;
}

ftr_status ftr_scope_pop(void) {
    struct thread *thread = this_thread;
    if (!thread || !thread->scope_depth)
        return ftr_fail(FTR_INVALID_ARGUMENT, "ftr_scope_pop: this thread is in no scope");
    struct outer_scope outer = thread->outer_scopes[--thread->scope_depth];
    thread->scope = outer.scope;
    thread->scope_length = outer.length;
    thread->context_stale = true;
    return FTR_OK;
}

ftr_array ftr_array_label(ftr_array array, const char *label) {
    ftr_hook_entry *entry = ftr_hook_pin(array, 0);
    if (!entry)
        return array;
    struct thread *thread = thread_enter();
    if (thread && check_name("ftr_array_label", label, 0) == FTR_OK && options.settings.recording) {
        uint32_t name = journal_name(label);
        record_of(entry)->label = name;
        if (options.events)
            EVENT(thread, EVENT_LABEL, CALLER_STACK(), array.id, name);
    }
    ftr_hook_unpin(entry);
    return array;
}
