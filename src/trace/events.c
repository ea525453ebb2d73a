#include "trace/events.h"

#include <xxhash.h>

void events_begin_block(struct thread *thread) {
    static _Atomic uint64_t serial;
    struct event_block *block = thread->block;
    block->used = 0;
    block->serial = ++serial;
    block->ticks = thread->ticks;
    thread->context_stale = true;
}

void events_prepare(struct thread *thread) {
    struct event_block *block = thread->block;
    if (block_is_full(block)) {
        block->checksum = XXH3_64bits(block->bytes, block->used);
        file_store_block((struct extent *)block - 1);
        events_begin_block(thread);
    }
    thread->context_stale = false;
    thread->context_step = current_step();
    event_append(thread, thread->ticks, EVENT_CONTEXT, 0, 3,
                 (uint64_t[]){thread->id, thread->context_step, thread->scope});
}
