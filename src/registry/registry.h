/* Ids to records. Records are never unmapped, so any id can be looked up without a lock. */
#pragma once

#include "registry/record.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/single_threaded.h>

/* One thread's free slots. `fresh` are ready; freed ones gather in `waiting`, and then sit out a
 * round in `resting`, so that a stale id still finds its record. */
struct slot_cache {
    uint32_t fresh, waiting, resting;
    uint32_t waiting_count;
};

enum id_state { ID_LIVE, ID_FREED, ID_UNKNOWN };

extern struct record *_Atomic registry_segments[MAX_SLOTS / SEGMENT_RECORDS];
extern pthread_mutex_t registry_lock;

/* `map_segment` supplies zeroed room for SEGMENT_RECORDS records. */
void registry_start(void *(*map_segment)(uint32_t first_slot), bool keep_freed);
bool registry_refill(struct slot_cache *cache);
void registry_rotate(struct slot_cache *cache);
/* One more than the highest slot handed out. */
uint32_t registry_slot_end(void);
/* Why an id could not be pinned. */
enum id_state registry_classify(uint64_t id);
/* Copies an id's record, live or freed. False once the slot has gone to another array. */
bool registry_copy(uint64_t id, struct record *copy);
/* Pins the array that is live in a slot, if any. */
struct record *registry_pin_slot(uint32_t slot);
/* Copies the record in a slot, if something holds it: a live id, a pin or a view. */
bool registry_copy_held(uint32_t slot, struct record *copy);
/* Copies the record of the live buffer that is nearest a host address, and returns how many bytes
 * outside it the address lies; SIZE_MAX if there is none. Takes no lock. */
size_t registry_find_nearest(const char *address, struct record *copy);
/* The same for the last freed buffer that held the address. */
bool registry_find_freed(const char *address, struct record *copy);
void registry_mark_inherited(void);

extern uint32_t registry_batch;

static inline struct record *registry_slot(uint32_t slot) {
    struct record *segment =
        atomic_load_explicit(&registry_segments[slot / SEGMENT_RECORDS], memory_order_acquire);
    return segment ? segment + slot % SEGMENT_RECORDS : NULL;
}

/* The record is private to the caller until registry_publish. The cache must have a fresh slot. */
static inline struct record *registry_take(struct slot_cache *cache) {
    uint32_t slot = cache->fresh;
    struct record *record = registry_slot(slot);
    cache->fresh = record->next_free;
    uint64_t generation =
        atomic_load_explicit(&record->state, memory_order_relaxed) >> STATE_GENERATION_SHIFT;
    record->entry.array.id = id_make(slot, generation + (record->entry.array.id != 0));
    return record;
}

static inline void registry_publish(struct record *record) {
    uint64_t generation = id_generation(record->entry.array.id);
    atomic_store_explicit(&record->state, generation << STATE_GENERATION_SHIFT | STATE_LIVE | 1,
                          memory_order_release);
}

/* For a record with no holder left. A slot that has used up its generations is retired. */
static inline void registry_give(struct slot_cache *cache, struct record *record) {
    uint64_t id = record->entry.array.id;
    if (UNLIKELY(id_generation(id) == (1U << (53 - ID_FAR_BITS)) - 1))
        return;
    record->next_free = cache->waiting;
    cache->waiting = id_slot(id);
    if (UNLIKELY(++cache->waiting_count == registry_batch))
        registry_rotate(cache);
}

static inline bool state_is_live(uint64_t state, uint64_t id) {
    return state >> 32 == (id_generation(id) << 1 | 1);
}

/* Bit 12 with a near slot is a second spelling of that slot, which no array has. */
static inline struct record *registry_candidate(uint64_t id) {
    uint32_t slot = id_slot(id);
    return (id & ID_FAR) && slot < ID_FAR ? NULL : registry_slot(slot);
}

/* Locked instructions would be half the cost of a small op, so as in malloc they are left out
 * until the process starts a thread. */
static inline bool state_replace(struct record *record, uint64_t *expected, uint64_t state) {
    if (!__libc_single_threaded)
        return atomic_compare_exchange_weak(&record->state, expected, state);
    atomic_store_explicit(&record->state, state, memory_order_relaxed);
    return true;
}

static inline struct record *registry_pin(uint64_t id) {
    struct record *record = registry_candidate(id);
    if (UNLIKELY(!record))
        return NULL;
    uint64_t state = atomic_load_explicit(&record->state, memory_order_relaxed);
    while (LIKELY(state_is_live(state, id)))
        if (state_replace(record, &state, state + 1))
            return record;
    return NULL;
}

enum kill { KILL_LAST, KILL_SHARED, KILL_NOT_LIVE, KILL_IN_USE };

/* Ends a live id and passes its hold to the caller. KILL_LAST says that there was no other holder
 * and that the hold is already dropped, which saves the common case a second atomic operation.
 * A constant that has another holder is left alive. */
static inline enum kill registry_kill(uint64_t id, struct record **result) {
    struct record *record = *result = registry_candidate(id);
    if (UNLIKELY(!record))
        return KILL_NOT_LIVE;
    uint64_t state = atomic_load_explicit(&record->state, memory_order_acquire);
    while (LIKELY(state_is_live(state, id))) {
        bool last = (uint32_t)state == 1;
        if (UNLIKELY(!last) &&
            (record_flags(record) & (FTR_HOOK_CONSTANT | RECORD_VIEW)) == FTR_HOOK_CONSTANT)
            return KILL_IN_USE;
        if (state_replace(record, &state, state - STATE_LIVE - last))
            return last ? KILL_LAST : KILL_SHARED;
    }
    return KILL_NOT_LIVE;
}

/* The caller already holds the record. */
static inline void registry_hold(struct record *record) {
    atomic_fetch_add_explicit(&record->state, 1, memory_order_relaxed);
}

/* True for the last holder. */
static inline bool registry_drop(struct record *record) {
    uint64_t state = atomic_load_explicit(&record->state, memory_order_relaxed);
    while (!state_replace(record, &state, state - 1))
        continue;
    return (uint32_t)state == 1;
}
