/* One array's record. Records live in the trace file, so this is part of its format. */
#pragma once

#include "formulas/hints.h"

#include <functrace/hooks.h>

/* Beside the FTR_HOOK_ flags in entry.flags. */
enum {
    RECORD_CLIENT_FLAGS = 0xFF,
    RECORD_VIEW = 1 << 8,
    RECORD_INHERITED = 1 << 9 /* made before the fork that began this process */
};

struct record {
    ftr_hook_entry entry;
    /* generation << 33 | live << 32 | holders. A live id, each pin and each view is a holder. */
    _Atomic uint64_t state;
    void (*release)(ftr_hook_entry *entry);
    union {
        uint32_t owner_slot;  /* views */
        uint32_t released_at; /* owners: the thread's count of arrays, to tell who left last */
    };
    uint32_t next_free;
    uint32_t created;
    _Atomic uint32_t freed, label;
    uint32_t scope, step, thread, op;
    /* Owners only. Bit 0: user code has seen the writable address. The rest counts mutations
     * reported, so that a comparison does not blame one of them on a second op. */
    _Atomic uint32_t history;
};
_Static_assert(sizeof(struct record) == 128, "the trace format fixes this size");

enum { HISTORY_EXPOSED = 1, HISTORY_MUTATION = 2 };

#define STATE_LIVE ((uint64_t)1 << 32)
#define STATE_GENERATION_SHIFT 33

enum { SEGMENT_RECORDS = 4096, MAX_SLOTS = 1 << 26 };

static inline struct record *record_of(const ftr_hook_entry *entry) {
    return (struct record *)entry;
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
