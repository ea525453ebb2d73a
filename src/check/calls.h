/* The ops in progress on each thread. The memory is the tracer's own, not the thread's stack,
 * because the fault handler on another thread reads it. */
#pragma once

#include "check/witness.h"
#include "trace/thread.h"

/* An input that the op must not write. */
struct watched {
    struct record *record;
    int operand;
    struct elements elements; /* at the writable address */
    size_t alias_distance;    /* to the address that the kernel has; 0 if that is writable */

    /* Under trap_lock while the call is listed. */
    struct witness *witness;
    uint32_t written_at; /* where the kernel asked the library to write it, if it did */
    uint32_t history; /* of its buffer, counting only the reports that were not about this view */
    bool trapped;
    bool explained; /* a change to it is someone else's */
    bool shared;    /* a change to it may be another thread's op's */
};

struct call {
    uint32_t op, stack, scope;
    bool keeps_no_pointers;
    ftr_status status; /* of the first finding during the call */
    int count, capacity;
    struct watched *inputs;
};

enum { RECENT_READS = 8 };

struct call_stack {
    /* The calls below this are listed. A thread changes it and then reads open_traps; the fault
     * handler does the reverse, so one of them always sees the other. */
    _Atomic int depth;
    /* The arrays whose read pointers this thread asked for last, to explain a store. */
    uint64_t recent_reads[RECENT_READS];
    unsigned read_count;
    unsigned first_alias; /* differs between threads, to tell whose op a worker belongs to */
    struct call calls[FTR_HOOK_MAX_NESTING];
};

static inline int call_depth(const struct call_stack *stack) {
    return atomic_load_explicit(&stack->depth, memory_order_relaxed);
}

/* For the thread itself. NULL outside every op. */
static inline struct call *innermost_call(const struct thread *thread) {
    struct call_stack *stack = thread->calls;
    return stack && call_depth(stack) ? &stack->calls[call_depth(stack) - 1] : NULL;
}

static inline void call_note_status(struct call *call, ftr_status status) {
    if (call && call->status == FTR_OK)
        call->status = status;
}

/* Walks the listed calls of all threads, each thread's innermost first. Begin with it zeroed. */
struct call_cursor {
    struct thread *thread;
    int depth;
};

static inline struct call *next_call(struct call_cursor *at) {
    while (!at->depth) {
        if (!(at->thread = at->thread ? at->thread->next : all_threads))
            return NULL;
        struct call_stack *stack = at->thread->calls;
        at->depth = stack ? stack->depth : 0;
    }
    return &at->thread->calls->calls[--at->depth];
}

static inline struct record *owner_of(const struct record *record) {
    return record_of(record->entry.owner);
}
