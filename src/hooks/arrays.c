/* The hooks for an array's life: made, pinned and freed. */
#include "check/blocks.h"
#include "check/buffers.h"
#include "check/lifetime.h"
#include "check/peers.h"
#include "check/race.h"
#include "check/trap.h"
#include "hooks/process.h"
#include "trace/events.h"
#include "trace/stack.h"
#include "trace/timeline.h"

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
    int64_t live = live_bytes_seen_by(totals);
    if (live > totals->peak_bytes)
        totals->peak_bytes = live;
}

static bool has_room_for_record(struct thread *thread) {
    if (thread->slots.fresh || registry_refill(&thread->slots))
        return true;
    ftr_fail(FTR_OUT_OF_MEMORY, "no memory for another array, or %d are live", MAX_SLOTS);
    return false;
}

/* A record that is filled in but not yet published. There must be room for it. */
ALWAYS_INLINE struct record *new_record(struct thread *thread, const ftr_hook_array *array) {
    struct record *record = registry_take(&thread->slots);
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
    bool unwritten = array->flags & FTR_HOOK_UNWRITTEN && check_is_on(KIND_UNINITIALIZED_READ);
    atomic_store_explicit(&record->history, unwritten ? HISTORY_UNWRITTEN : 0,
                          memory_order_relaxed);
    atomic_store_explicit(&record->written_at, 0, memory_order_relaxed);
    atomic_store_explicit(&record->users, 0, memory_order_relaxed);
    record->scope = thread->scope;
    record->step = current_step();
    record->thread = thread->id;
    record->op = array->op;
    thread->block->totals.arrays_created++;
    return record;
}

/* NULL, with the error set, on failure. */
ALWAYS_INLINE char *obtain(struct thread *thread, uint64_t bytes, uint32_t layout, uint32_t op,
                           uint32_t stack, uint32_t *flags) {
    char *host = LIKELY(buffers_are_plain) ? block_allocate(thread, bytes) : NULL;
    return LIKELY(host)
               ? host
               : buffer_obtain(thread, &(struct request){bytes, layout, op, stack, false}, flags);
}

ftr_hook_entry *ftr_hook_buffer_made(const ftr_hook_array *array) {
    struct thread *thread = thread_enter();
    if (UNLIKELY(!thread))
        return NULL;
    if (UNLIKELY(!thread->slots.fresh) && !has_room_for_record(thread))
        return NULL;
    bool allocate = array->flags & FTR_HOOK_ALLOCATE;
    uint32_t flags = 0;
    char *host = allocate
                     ? obtain(thread, array->bytes, array->layout, array->op, array->stack, &flags)
                     : array->host;
    if (UNLIKELY(allocate && !host))
        return NULL;
    /* One address for each element, or an overlap with the array that owns them would be missed. */
    struct arena_address wrapped;
    if (UNLIKELY(!allocate) && options.guard && arena_resolve(host, &wrapped)) {
        host = wrapped.writable;
        flags = RECORD_WRAPS_ARENA;
    }
    struct record *record = new_record(thread, array);
    record->entry.flags |= flags;
    if (UNLIKELY(allocate && array->flags & FTR_HOOK_CONSTANT) && !flags)
        peers_excuse(host);
    record->entry.owner = &record->entry;
    record->entry.host = host;
    record->entry.bytes = array->bytes;
    if (options.settings.recording && !(array->flags & FTR_HOOK_BORROWED))
        count_bytes(&thread->block->totals, (int64_t)array->bytes);
    if (options.events)
        EVENT(thread, EVENT_CREATE, record->created, record->entry.array.id, array->layout,
              array->bytes, record->entry.flags, array->op);
    registry_publish(record);
    if (options.settings.recording)
        timeline_after_creation(thread);
    return &record->entry;
}

ftr_hook_entry *ftr_hook_view_made(ftr_hook_entry *base, const ftr_hook_array *array) {
    struct thread *thread = thread_enter();
    if (UNLIKELY(!thread || !has_room_for_record(thread)))
        return NULL;
    struct record *record = new_record(thread, array);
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
    uint32_t flags = FTR_HOOK_ALLOCATE;
    char *host = obtain(thread, owner->bytes, owner->layout, 0, 0, &flags);
    if (!host)
        return FTR_OUT_OF_MEMORY;
    __atomic_store_n(&owner->host, host, __ATOMIC_RELEASE);
    __atomic_fetch_or(&owner->flags, flags, __ATOMIC_RELEASE);
    return FTR_OK;
}

static void release_late(struct thread *thread, struct record *record);

static void release_with_checks(struct thread *thread, struct record *record, uint32_t stack) {
    ftr_hook_entry *entry = &record->entry;
    if (UNLIKELY(open_traps))
        traps_leave_buffer(entry);
    thread->release_stack = stack;
    buffer_begin_release(thread, record);
    if (record->release)
        record->release(entry);
    if (entry->flags & FTR_HOOK_ALLOCATE)
        buffer_return(thread, record, entry->host, false);
    if (options.guard && owner_of(record) == record)
        record->released_at = (uint32_t)thread->block->totals.arrays_created;
}

/* For a record with no holder left. */
ALWAYS_INLINE void release(struct thread *thread, struct record *record, uint32_t stack) {
    ftr_hook_entry *entry = &record->entry;
    if (LIKELY(buffers_are_plain)) {
        if (record->release)
            record->release(entry);
        if (entry->flags & FTR_HOOK_ALLOCATE)
            block_free(thread, entry->host, entry->bytes);
    } else {
        release_with_checks(thread, record, stack);
    }
    struct record *owner = owner_of(record);
    if (options.settings.recording && !(entry->flags & FTR_HOOK_BORROWED))
        count_bytes(&thread->block->totals, -(int64_t)entry->bytes);
    registry_give(&thread->slots, record);
    if (owner != record && registry_drop(owner))
        release_late(thread, owner);
}

/* The same, when the id was freed earlier. */
static void release_late(struct thread *thread, struct record *record) {
    uint32_t stack = options.free_stacks ? CALLER_STACK() : 0;
    if (options.events && owner_of(record) == record)
        EVENT(thread, EVENT_RELEASE, stack, record->entry.array.id);
    release(thread, record, stack);
}

ftr_status ftr_hook_freed(ftr_array array) {
    if (!array.id)
        return FTR_OK;
    struct thread *thread = thread_enter();
    if (UNLIKELY(!thread))
        return FTR_OUT_OF_MEMORY;
    uint32_t stack = options.free_stacks ? CALLER_STACK() : 0;
    if (options.settings.recording)
        timeline_before_free(thread);
    struct record *record;
    enum kill outcome = registry_kill(array.id, &record);
    if (UNLIKELY(outcome == KILL_NOT_LIVE))
        return lifetime_refuse(thread, array.id, KIND_DOUBLE_FREE, 0);
    if (UNLIKELY(outcome == KILL_IN_USE))
        return ftr_fail(FTR_IN_USE,
                        "array %" PRIu64
                        " is a constant that an op or a view is using, so it was not freed",
                        array.id);
    atomic_store_explicit(&record->freed, stack, memory_order_relaxed);
    if (options.events) {
        traps_settle();
        EVENT(thread, EVENT_FREE, stack, array.id);
    }
    thread->verdict = FTR_OK;
    if (UNLIKELY(outcome == KILL_SHARED) && options.inspect)
        race_check(thread, record, CAUSE_FREE, 0);
    if (UNLIKELY(outcome == KILL_SHARED) && check_is_on(KIND_PINNED_BUFFER))
        timeline_after_shared_free(thread, record);
    if (LIKELY(outcome == KILL_LAST) || registry_drop(record))
        release(thread, record, stack);
    return thread->verdict;
}

ftr_hook_entry *ftr_hook_try_pin(ftr_array array) {
    return (ftr_hook_entry *)registry_pin(array.id);
}

ftr_hook_entry *ftr_hook_pin(ftr_array array, uint32_t op) {
    traps_settle(); /* a shape record may need putting right before the client reads it */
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
