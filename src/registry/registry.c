#include "registry/registry.h"

#include <stdlib.h>
#include <string.h>

enum { PLAIN_BATCH = 32, KEEPING_BATCH = 256 };

struct record *_Atomic registry_segments[MAX_SLOTS / SEGMENT_RECORDS];
uint32_t registry_batch;

/* Guards the spare lists and the growth of the table. */
pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static void *(*map_segment)(uint32_t first_slot);
static bool keep_freed;
static _Atomic uint32_t slot_end = 1;
static struct {
    uint32_t *heads;
    size_t count, capacity;
} spare;

void registry_start(void *(*map)(uint32_t first_slot), bool keep) {
    map_segment = map;
    keep_freed = keep;
    registry_batch = keep ? KEEPING_BATCH : PLAIN_BATCH;
}

uint32_t registry_slot_end(void) {
    return slot_end;
}

static uint32_t new_slots(void) {
    uint32_t first = slot_end, end = (first / registry_batch + 1) * registry_batch;
    if (first >= MAX_SLOTS)
        return 0;
    if (!registry_slot(first)) {
        struct record *segment = map_segment(first - first % SEGMENT_RECORDS);
        if (!segment)
            return 0;
        registry_segments[first / SEGMENT_RECORDS] = segment;
    }
    for (uint32_t slot = first; slot + 1 < end; slot++)
        registry_slot(slot)->next_free = slot + 1;
    slot_end = end;
    return first;
}

bool registry_refill(struct slot_cache *cache) {
    if (!keep_freed && cache->waiting) {
        cache->fresh = cache->waiting;
        cache->waiting = cache->waiting_count = 0;
        return true;
    }
    pthread_mutex_lock(&registry_lock);
    cache->fresh = spare.count ? spare.heads[--spare.count] : new_slots();
    pthread_mutex_unlock(&registry_lock);
    return cache->fresh != 0;
}

/* Without memory for the list, the slots are dropped, which costs only their room. */
static void share_slots(uint32_t head) {
    pthread_mutex_lock(&registry_lock);
    if (spare.count == spare.capacity) {
        size_t capacity = 2 * spare.capacity + 64;
        uint32_t *heads = realloc(spare.heads, capacity * sizeof *heads);
        if (heads) {
            spare.heads = heads;
            spare.capacity = capacity;
        }
    }
    if (spare.count < spare.capacity)
        spare.heads[spare.count++] = head;
    pthread_mutex_unlock(&registry_lock);
}

void registry_rotate(struct slot_cache *cache) {
    uint32_t ready = keep_freed ? cache->resting : cache->waiting;
    if (keep_freed)
        cache->resting = cache->waiting;
    cache->waiting = cache->waiting_count = 0;
    if (!cache->fresh)
        cache->fresh = ready;
    else if (ready)
        share_slots(ready);
}

/* Reads a record that its slot's next user may be rewriting; callers check the result. */
__attribute__((no_sanitize("thread"))) static void copy_racily(const struct record *record,
                                                               struct record *copy) {
    typedef uint64_t __attribute__((may_alias)) word;
    for (size_t i = 0; i < sizeof *copy / sizeof(word); i++)
        ((word *)copy)[i] = ((const volatile word *)record)[i];
}

enum id_state registry_classify(uint64_t id) {
    const struct record *record = registry_candidate(id);
    if (!record)
        return ID_UNKNOWN;
    struct record copy;
    copy_racily(record, &copy);
    if (state_is_live(copy.state, id))
        return ID_LIVE;
    bool issued = copy.entry.array.id && id_generation(id) <= copy.state >> STATE_GENERATION_SHIFT;
    return issued ? ID_FREED : ID_UNKNOWN;
}

bool registry_copy(uint64_t id, struct record *copy) {
    const struct record *record = registry_candidate(id);
    if (!record)
        return false;
    /* A slot's id changes first when it is taken, so an unchanged id vouches for the copy. */
    struct record again;
    copy_racily(record, copy);
    copy_racily(record, &again);
    return id && copy->entry.array.id == id && again.entry.array.id == id;
}

struct record *registry_pin_slot(uint32_t slot) {
    return registry_pin(id_make(slot, registry_slot(slot)->state >> STATE_GENERATION_SHIFT));
}

bool registry_copy_held(uint32_t slot, struct record *copy) {
    const struct record *record = registry_slot(slot);
    uint64_t before = record->state;
    if (!(uint32_t)before)
        return false;
    copy_racily(record, copy);
    /* The same generation, held before and after, was not being rewritten in between. */
    uint64_t after = record->state;
    return (uint32_t)after && (before ^ after) >> STATE_GENERATION_SHIFT == 0;
}

static size_t distance_outside(const ftr_hook_entry *owner, const char *address) {
    uintptr_t at = (uintptr_t)address, start = (uintptr_t)owner->host;
    return at < start ? start - at : at - start < owner->bytes ? 0 : at - start - owner->bytes + 1;
}

size_t registry_find_nearest(const char *address, struct record *copy) {
    static _Atomic uint32_t last_found; /* programs go through their arrays in order */
    size_t least = SIZE_MAX;
    for (uint32_t end = slot_end, left = end, slot = last_found; --left && least;) {
        slot = slot % (end - 1) + 1;
        struct record record;
        if (!registry_copy_held(slot, &record) || !record.entry.host ||
            distance_outside(&record.entry, address) >= least)
            continue;
        memcpy(copy, &record, sizeof record);
        least = distance_outside(&record.entry, address);
        atomic_store_explicit(&last_found, slot - 1, memory_order_relaxed);
    }
    return least;
}

bool registry_find_freed(const char *address, struct record *copy) {
    bool found = false;
    for (uint32_t slot = 1; slot < slot_end; slot++) {
        struct record record;
        copy_racily(registry_slot(slot), &record);
        if ((uint32_t)record.state || !(record.entry.flags & FTR_HOOK_ALLOCATE) ||
            distance_outside(&record.entry, address) ||
            (found && (int32_t)(record.released_at - copy->released_at) <= 0))
            continue;
        memcpy(copy, &record, sizeof record);
        found = true;
    }
    return found;
}

void registry_mark_inherited(void) {
    for (uint32_t slot = 1; slot < slot_end; slot++)
        registry_slot(slot)->entry.flags |= RECORD_INHERITED;
}
