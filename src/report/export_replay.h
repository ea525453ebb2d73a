/* One process's events in the order of time, with the arrays that are live at each. It holds the
 * live set and a block of events for each thread, however long the trace is. */
#pragma once

#include "report/trace.h"

#include <jansson.h>
#include <uthash.h>

struct stamp {
    uint64_t ticks; /* 0 if the event is not in the trace */
    uint32_t thread, step, scope, stack;
};

struct life {
    uint64_t id, base; /* a view's base, or 0 */
    uint64_t bytes;    /* 0 for a view */
    uint32_t layout, label, flags, op;
    struct stamp created, freed;
    bool live; /* at the end of the trace; set only when the life is retired */

    struct life *owner;
    uint64_t holders; /* its own id, and each view */
    UT_hash_handle hh;
};

struct replay {
    /* Either may be NULL. `live_bytes` already counts the event. */
    void (*on_event)(const struct replay *replay, const struct event *event);
    /* Once for each array, when there is no more to learn of it. */
    void (*on_retired)(const struct replay *replay, const struct life *life);
    void *context;

    struct trace *trace;
    struct life *lives;
    uint64_t live_bytes;
};

/* Adds a line to `notes` if events are missing. */
void replay_run(struct replay *replay, json_t *notes);
/* NULL unless the array is live or a view keeps its buffer. */
struct life *replay_find(const struct replay *replay, uint64_t id);

/* Byte totals leave out wrapped memory. */
static inline uint64_t counted_bytes(uint64_t bytes, uint32_t flags) {
    return flags & FTR_HOOK_BORROWED ? 0 : bytes;
}
