/* The hooks for an array's life: made, pinned, accessed, moved and freed. */
#include "check/blocks.h"
#include "check/lifetime.h"
#include "check/mutation.h"
#include "check/trap.h"
#include "hooks/process.h"
#include "trace/events.h"
#include "trace/stack.h"

#include <inttypes.h>
#include <string.h>

/* A shared counter would cost more than the rest of a hook, so each thread holds back changes
 * until they reach this. The peak is exact for one thread, and off by this much for each other. */
enum { HELD_BYTES_LIMIT = 64 << 10 };

static inline void count_bytes(struct thread_totals *totals, int64_t change) {
    totals->held_bytes += change;
    if (UNLIKELY(totals->held_bytes > HELD_BYTES_LIMIT || totals->held_bytes < -HELD_BYTES_LIMIT)) {
        trace_header->live_bytes += totals->held_bytes;
        totals->held_bytes = 0;
    }
    if (change < 0)
        return;
    int64_t live =
        atomic_load_explicit(&trace_header->live_bytes, memory_order_relaxed) + totals->held_bytes;
    if (live > totals->peak_bytes)
        totals->peak_bytes = live;
}

/* A record that is filled in but not yet published; or NULL. */
ALWAYS_INLINE struct record *new_record(struct thread *thread, const ftr_hook_array *array) {
    struct record *record = registry_take(&thread->slots);
    if (UNLIKELY(!record)) {
        ftr_fail(FTR_OUT_OF_MEMORY, "no room for another array: at most %d may be live", MAX_SLOTS);
        return NULL;
    }
    record->entry.offset = array->offset;
    record->entry.layout = array->layout;
    record->entry.flags = array->flags & RECORD_CLIENT_FLAGS;
    memcpy(record->entry.client, array->client, sizeof array->client);
    record->release = array->release;
    if (!options.settings.recording)
        return record;
    record->created = array->stack ? array->stack : CALLER_STACK();
    atomic_store_explicit(&record->freed, 0, memory_order_relaxed);
    atomic_store_explicit(&record->label, 0, memory_order_relaxed);
    atomic_store_explicit(&record->history, 0, memory_order_relaxed);
    record->scope = thread->scope;
    record->step = current_step();
    record->thread = thread->id;
    record->op = array->op;
    thread->block->totals.arrays_created++;
    return record;
}

static ftr_status no_memory(uint64_t bytes) {
    return ftr_fail(FTR_OUT_OF_MEMORY, "no host memory for %" PRIu64 " bytes", bytes);
}

ftr_hook_entry *ftr_hook_buffer_made(const ftr_hook_array *array) {
    struct thread *thread = thread_enter();
    if (UNLIKELY(!thread))
        return NULL;
    bool allocate = array->flags & FTR_HOOK_ALLOCATE;
    char *host = allocate ? block_allocate(thread, array->bytes) : array->host;
    if (UNLIKELY(allocate && !host)) {
        no_memory(array->bytes);
        return NULL;
    }
    struct record *record = new_record(thread, array);
    if (UNLIKELY(!record)) {
        if (allocate)
            block_free(thread, host, array->bytes);
        return NULL;
    }
    if (UNLIKELY(allocate && array->flags & FTR_HOOK_CONSTANT))
        block_may_stay(host);
    record->entry.owner = &record->entry;
    record->entry.host = host;
    record->entry.bytes = array->bytes;
    if (options.settings.recording && !(array->flags & FTR_HOOK_BORROWED))
        count_bytes(&thread->block->totals, (int64_t)array->bytes);
    if (options.events)
        EVENT(thread, EVENT_CREATE, record->created, record->entry.array.id, array->layout,
              array->bytes, record->entry.flags, array->op);
    registry_publish(record);
    return &record->entry;
}

ftr_hook_entry *ftr_hook_view_made(ftr_hook_entry *base, const ftr_hook_array *array) {
    struct thread *thread = thread_enter();
    struct record *record = thread ? new_record(thread, array) : NULL;
    if (UNLIKELY(!record))
        return NULL;
    record->entry.owner = base->owner;
    record->entry.host = NULL;
    record->entry.bytes = 0;
    record->entry.flags = (array->flags & FTR_HOOK_CONSTANT) | RECORD_VIEW;
    record->owner_slot = id_slot(base->owner->array.id);
    registry_hold(record_of(base->owner));
    if (options.events)
        EVENT(thread, EVENT_VIEW, record->created, record->entry.array.id, array->layout,
              base->array.id);
    registry_publish(record);
    return &record->entry;
}

ftr_status ftr_hook_allocate_host(ftr_hook_entry *owner) {
    struct thread *thread = thread_enter();
    if (owner->host || !thread)
        return thread ? FTR_OK : FTR_OUT_OF_MEMORY;
    char *host = block_allocate(thread, owner->bytes);
    if (!host)
        return no_memory(owner->bytes);
    __atomic_fetch_or(&owner->flags, FTR_HOOK_ALLOCATE, __ATOMIC_RELAXED);
    __atomic_store_n(&owner->host, host, __ATOMIC_RELEASE);
    return FTR_OK;
}

static void release_late(struct thread *thread, struct record *record);

/* For a record with no holder left. */
ALWAYS_INLINE void release(struct thread *thread, struct record *record) {
    ftr_hook_entry *entry = &record->entry;
    if (UNLIKELY(open_traps))
        traps_leave_buffer(entry);
    if (options.guard)
        record->released_at = (uint32_t)thread->block->totals.arrays_created;
    if (record->release)
        record->release(entry);
    struct record *owner = owner_of(record);
    if (entry->flags & FTR_HOOK_ALLOCATE)
        block_free(thread, entry->host, entry->bytes);
    if (options.settings.recording && !(entry->flags & FTR_HOOK_BORROWED))
        count_bytes(&thread->block->totals, -(int64_t)entry->bytes);
    registry_give(&thread->slots, record);
    if (owner != record && registry_drop(owner))
        release_late(thread, owner);
}

/* The same, when the id was freed earlier. */
static void release_late(struct thread *thread, struct record *record) {
    if (options.events && owner_of(record) == record)
        EVENT(thread, EVENT_RELEASE, CALLER_STACK(), record->entry.array.id);
    release(thread, record);
}

ftr_status ftr_hook_freed(ftr_array array) {
    if (!array.id)
        return FTR_OK;
    struct thread *thread = thread_enter();
    if (UNLIKELY(!thread))
        return FTR_OUT_OF_MEMORY;
    uint32_t stack = options.free_stacks ? CALLER_STACK() : 0;
    bool last;
    struct record *record = registry_kill(array.id, &last);
    if (UNLIKELY(!record))
        return lifetime_refuse(thread, array.id, KIND_DOUBLE_FREE, 0);
    atomic_store_explicit(&record->freed, stack, memory_order_relaxed);
    if (options.events) {
        traps_settle();
        EVENT(thread, EVENT_FREE, stack, array.id);
    }
    if (LIKELY(last) || registry_drop(record))
        release(thread, record);
    return FTR_OK;
}

ftr_hook_entry *ftr_hook_try_pin(ftr_array array) {
    return (ftr_hook_entry *)registry_pin(array.id);
}

ftr_hook_entry *ftr_hook_pin(ftr_array array, uint32_t op) {
    struct record *record = registry_pin(array.id);
    struct thread *thread;
    if (UNLIKELY(!record) && array.id && (thread = thread_enter()))
        lifetime_refuse(thread, array.id, KIND_USE_AFTER_FREE, op);
    return (ftr_hook_entry *)record;
}

void ftr_hook_unpin(ftr_hook_entry *entry) {
    struct thread *thread;
    if (UNLIKELY(registry_drop(record_of(entry))) && (thread = thread_enter()))
        release_late(thread, record_of(entry));
}

const void *ftr_hook_read(ftr_hook_entry *entry) {
    const ftr_hook_entry *owner = entry->owner;
    const char *first = owner->host + entry->offset;
    struct thread *thread = options.settings.recording ? thread_enter() : NULL;
    if (!thread)
        return first;
    traps_settle();
    if (options.events)
        EVENT(thread, EVENT_READ, CALLER_STACK(), entry->array.id);
    if (!options.guard || !(owner->flags & FTR_HOOK_ALLOCATE))
        return first;
    struct call_stack *calls = thread->calls;
    calls->recent_reads[calls->read_count++ % RECENT_READS] = entry->array.id;
    return first + alias_distance(owner->bytes, 0);
}

void *ftr_hook_write(ftr_hook_entry *entry) {
    struct thread *thread = options.settings.recording ? thread_enter() : NULL;
    if (thread) {
        traps_settle();
        bool inside_op = options.guard && call_depth(thread->calls);
        uint32_t stack = options.events || inside_op ? CALLER_STACK() : 0;
        if (options.events)
            EVENT(thread, EVENT_WRITE, stack, entry->array.id);
        if (options.guard)
            mark_exposed(record_of(entry->owner));
        if (inside_op)
            mutation_note_write(thread, record_of(entry), stack);
    }
    return entry->owner->host + entry->offset;
}

void ftr_hook_transfer(ftr_hook_entry *entry, bool to_device, uint64_t bytes) {
    struct thread *thread = options.settings.recording ? thread_enter() : NULL;
    if (!thread)
        return;
    *(to_device ? &thread->block->totals.uploads : &thread->block->totals.downloads) += 1;
    if (options.events)
        EVENT(thread, to_device ? EVENT_UPLOAD : EVENT_DOWNLOAD, CALLER_STACK(), entry->array.id,
              bytes);
}
