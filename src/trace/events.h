/* Writing events. Each thread fills its own block with no lock or system call. */
#pragma once

#include "trace/file.h"
#include "trace/options.h"
#include "trace/thread.h"

void events_begin_block(struct thread *thread);
/* Makes room for an event, and states the thread, step and scope. */
void events_prepare(struct thread *thread);
void log_event(const struct thread *thread, enum event_kind kind, uint32_t stack,
               const uint64_t *arguments);
void log_attributes(const struct thread *thread, uint32_t op, const char *attributes);

ALWAYS_INLINE void event_append(struct thread *thread, uint64_t ticks, enum event_kind kind,
                                uint32_t stack, int count, const uint64_t *arguments) {
    struct event_block *block = thread->block;
    uint64_t elapsed = ticks > thread->ticks ? ticks - thread->ticks : 0;
    thread->ticks += elapsed;
    uint8_t *at = block->bytes + atomic_load_explicit(&block->used, memory_order_relaxed);
    *at = (uint8_t)(kind | count << EVENT_KIND_BITS);
    at = put_number(put_number(at + 1, elapsed), stack);
#pragma GCC unroll 7
    for (int i = 0; i < count; i++)
        at = put_number(at, arguments[i]);
    /* Last, so that a kill leaves only whole events. */
    atomic_store_explicit(&block->used, (uint64_t)(at - block->bytes), memory_order_release);
}

static inline uint32_t current_step(void) {
    return atomic_load_explicit(&trace_header->step, memory_order_relaxed);
}

static inline bool block_is_full(const struct event_block *block) {
    return atomic_load_explicit(&block->used, memory_order_relaxed) >
           BLOCK_CAPACITY - 2 * MAX_EVENT_BYTES;
}

ALWAYS_INLINE void event_write(struct thread *thread, uint64_t ticks, enum event_kind kind,
                               uint32_t stack, int count, const uint64_t *arguments) {
    if (UNLIKELY(block_is_full(thread->block) || thread->context_stale ||
                 (thread->context_step != current_step())))
        events_prepare(thread);
    event_append(thread, ticks, kind, stack, count, arguments);
    if (UNLIKELY(options.log))
        log_event(thread, kind, stack, arguments);
}

/* For when options.events is set. A hook that writes several events reads the clock once. */
#define EVENT_AT(thread, ticks, kind, stack, ...)                                                  \
    event_write(thread, ticks, kind, stack, sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t),  \
                (uint64_t[]){__VA_ARGS__})
#define EVENT(thread, kind, stack, ...) EVENT_AT(thread, clock_ticks(), kind, stack, __VA_ARGS__)
