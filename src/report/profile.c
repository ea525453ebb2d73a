/* Calls, time and bytes for each op, from the events. */
#include "report/phrase.h"
#include "report/report.h"

#include <uthash.h>

struct cost {
    uint64_t calls, ticks, own_ticks, bytes;
};

/* A thread's ops in progress. */
struct nest {
    uint32_t thread; /* the key */
    int depth;
    struct open_op {
        uint64_t op, began, inner_ticks;
    } ops[FTR_HOOK_MAX_NESTING];
    UT_hash_handle hh;
};

struct profile {
    const struct analysis *analysis;
    struct cost *costs; /* by the name's number */
    size_t cost_count;
    struct nest *nests;
    uint64_t events;
};

/* An end whose beginning was dropped is left out. */
static void note_event(const struct event *event, void *context) {
    struct profile *profile = context;
    uint64_t op = event->arguments[0];
    profile->events++;
    if ((event->kind != EVENT_OP_BEGIN && event->kind != EVENT_OP_END) || op >= profile->cost_count)
        return;
    struct nest *nest;
    HASH_FIND(hh, profile->nests, &event->thread, sizeof event->thread, nest);
    if (!nest) {
        nest = checked(malloc(sizeof *nest));
        nest->thread = event->thread;
        nest->depth = 0;
        HASH_ADD(hh, profile->nests, thread, sizeof nest->thread, nest);
    }
    if (event->kind == EVENT_OP_BEGIN && nest->depth < FTR_HOOK_MAX_NESTING)
        nest->ops[nest->depth++] = (struct open_op){op, event->ticks, 0};
    if (event->kind == EVENT_OP_BEGIN || !nest->depth || nest->ops[nest->depth - 1].op != op)
        return;
    const struct open_op *ended = &nest->ops[--nest->depth];
    uint64_t ticks = event->ticks - ended->began;
    struct cost *cost = &profile->costs[op];
    if (filter_admits_event(profile->analysis->filter, profile->analysis->trace, event))
        *cost = (struct cost){cost->calls + 1, cost->ticks + ticks,
                              cost->own_ticks + ticks - ended->inner_ticks,
                              cost->bytes + event->arguments[1]};
    if (nest->depth)
        nest->ops[nest->depth - 1].inner_ticks += ticks;
}

void analyse_profile(const struct analysis *analysis) {
    struct trace *trace = analysis->trace;
    struct profile profile = {analysis, checked(calloc(trace->entry_count, sizeof(struct cost))),
                              trace->entry_count, NULL, 0};
    trace_visit_events(trace, note_event, &profile);
    json_t *list = json_array();
    for (size_t op = 0; op < profile.cost_count; op++) {
        const struct cost *cost = &profile.costs[op];
        uint64_t start = trace->header.start_ticks;
        if (cost->calls)
            json_array_append_new(list, json_pack("{so* so sf sf so}", "op",
                                                  json_text(trace_entry(trace, op, ENTRY_NAME)),
                                                  "calls", json_count(cost->calls), "seconds",
                                                  trace_seconds(trace, start + cost->ticks),
                                                  "own_seconds",
                                                  trace_seconds(trace, start + cost->own_ticks),
                                                  "bytes", json_count(cost->bytes)));
    }
    set_field(analysis->process, "events", json_count(profile.events));
    set_field(analysis->process, "profile", largest_first(list, "own_seconds"));
    struct nest *nest = profile.nests;
    HASH_CLEAR(hh, profile.nests);
    for (struct nest *next; nest; nest = next) {
        next = nest->hh.next;
        free(nest);
    }
    free(profile.costs);
}
