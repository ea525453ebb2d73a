/* One array's record. Records live in the trace file, so this is part of its format. */
#pragma once

#include "formulas/hints.h"

#include <functrace/hooks.h>

/* Beside the FTR_HOOK_ flags in entry.flags. */
enum {
    RECORD_CLIENT_FLAGS = 0xFF,
    RECORD_VIEW = 1 << 8,
    RECORD_INHERITED = 1 << 9, /* made before the fork that began this process */
    RECORD_IN_ARENA = 1 << 10, /* the host memory has aliases and red zones */
    RECORD_ON_DEVICE = 1 << 11,
    RECORD_KEEP_PRIMARY = 1 << 12, /* these two are set as it is released, by a delete guard */
    RECORD_KEEP_SPECIAL = 1 << 13,
    RECORD_WRAPS_ARENA = 1 << 14
};

struct record {
    ftr_hook_entry entry;
    /* generation << 33 | live << 32 | holders. A live id, each pin and each view is a holder. */
    _Atomic uint64_t state;
    void (*release)(ftr_hook_entry *entry);
    union {
        uint32_t owner_slot;         /* views */
        _Atomic uint32_t written_at; /* owners: where user code last got the writable address */
        uint32_t released_at;        /* then: the thread's count of arrays, to tell who left last */
    };
    union {
        _Atomic uint32_t users; /* owners: the operands of ops in progress, as in check/race.h */
        uint32_t next_free;
    };
    uint32_t created;
    _Atomic uint32_t freed, label;
    uint32_t scope, step, thread, op;
    _Atomic uint32_t history;
};
_Static_assert(sizeof(struct record) == 128, "the trace format fixes this size");

enum {
    /* A bit for each mapping of the host memory that user code has had an address in. */
    HISTORY_EXPOSED = 1, /* the writable one */
    HISTORY_SEEN = 0xF,
    HISTORY_SEEN_ON_DEVICE = 1 << 4,
    /* Through a view that leaves out some of the buffer, which has this bit too; through two. */
    HISTORY_SEEN_IN_PART = 1 << 5,
    HISTORY_SEEN_IN_PARTS = 1 << 6,

    /* While one of these is set, that module has state for the buffer. */
    HISTORY_UNWRITTEN = 1 << 7,
    HISTORY_NEIGHBOURS = 1 << 8,
    HISTORY_STALE = 1 << 9,
    /* The rest counts mutations reported, so that a comparison does not blame one on a second op.
     */
    HISTORY_MUTATION = 1 << 12
};

#define STATE_LIVE ((uint64_t)1 << 32)
#define STATE_GENERATION_SHIFT 33

enum { SEGMENT_RECORDS = 4096, MAX_SLOTS = 1 << 26 };

static inline struct record *record_of(const ftr_hook_entry *entry) {
    return (struct record *)entry;
}

/* For when another thread may be giving the buffer its host memory. */
static inline uint32_t record_flags(const struct record *record) {
    return __atomic_load_n(&record->entry.flags, __ATOMIC_RELAXED);
}

static inline struct record *owner_of(const struct record *record) {
    return record_of(record->entry.owner);
}

/* Whether an array that is live at a normal exit counts as a leak. */
static inline bool flags_can_leak(uint32_t flags) {
    return !(flags & (FTR_HOOK_CONSTANT | RECORD_INHERITED));
}

/* An id is a slot and that slot's generation. Most programs live in the first 4,096 slots, whose
 * ids spend only 13 bits on the slot and so stay short enough to read. Bit 12 marks the rest. */
enum { ID_FAR = 1 << 12, ID_NEAR_BITS = 13, ID_FAR_BITS = 27 };

static inline uint64_t id_make(uint32_t slot, uint64_t generation) {
    if (slot < ID_FAR)
        return generation << ID_NEAR_BITS | slot;
    return generation << ID_FAR_BITS | (uint64_t)(slot / ID_FAR) << ID_NEAR_BITS | ID_FAR |
           slot % ID_FAR;
}

static inline uint32_t id_slot(uint64_t id) {
    uint32_t high = id & ID_FAR ? (id & ((1U << ID_FAR_BITS) - 1)) >> ID_NEAR_BITS : 0;
    return high * ID_FAR + id % ID_FAR;
}

static inline uint64_t id_generation(uint64_t id) {
    return id >> (id & ID_FAR ? ID_FAR_BITS : ID_NEAR_BITS);
}
