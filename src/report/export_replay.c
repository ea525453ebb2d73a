#include "report/export_replay.h"

#include "report/export_order.h"
#include "report/memory.h"

#include <inttypes.h>

struct life *replay_find(const struct replay *replay, uint64_t id) {
    struct life *life;
    HASH_FIND(hh, replay->lives, &id, sizeof id, life);
    return life;
}

static struct life *add_life(struct replay *replay, struct life fields) {
    struct life *life = checked(malloc(sizeof *life));
    *life = fields;
    life->holders = 1;
    HASH_ADD(hh, replay->lives, id, sizeof life->id, life);
    replay->live_bytes += counted_bytes(life->bytes, life->flags);
    return life;
}

static void retire(struct replay *replay, struct life *life) {
    struct record record;
    life->live = trace_record(replay->trace, id_slot(life->id), &record) &&
                 record.entry.array.id == life->id && record.state & STATE_LIVE;
    if (replay->on_retired)
        replay->on_retired(replay, life);
    free(life);
}

static void let_go(struct replay *replay, struct life *life) {
    while (life && replay->lives && !--life->holders) {
        struct life *owner = life->owner;
        replay->live_bytes -= counted_bytes(life->bytes, life->flags);
        HASH_DEL(replay->lives, life);
        retire(replay, life);
        life = owner;
    }
}

static void add_view(struct replay *replay, struct life view) {
    struct life *base = replay_find(replay, view.base);
    view.owner = base && base->owner ? base->owner : base;
    if (view.owner)
        view.owner->holders++;
    add_life(replay, view);
}

static void follow(const struct event *event, void *context) {
    struct replay *replay = context;
    const uint64_t *arguments = event->arguments;
    struct stamp now = {event->ticks, event->thread, event->step, event->scope, event->stack};
    struct life *life = event->kind <= EVENT_LABEL ? replay_find(replay, arguments[0]) : NULL;
    if (event->kind == EVENT_CREATE && !life) {
        add_life(replay, (struct life){.id = arguments[0],
                                       .layout = (uint32_t)arguments[1],
                                       .bytes = arguments[2],
                                       .flags = (uint32_t)arguments[3],
                                       .op = (uint32_t)arguments[4],
                                       .created = now});
    } else if (event->kind == EVENT_VIEW && !life) {
        add_view(replay, (struct life){.id = arguments[0],
                                       .layout = (uint32_t)arguments[1],
                                       .base = arguments[2],
                                       .flags = RECORD_VIEW,
                                       .created = now});
    } else if (event->kind == EVENT_LABEL && life) {
        life->label = (uint32_t)arguments[1];
    } else if (event->kind == EVENT_FREE && life && !life->freed.ticks && now.ticks) {
        life->freed = now;
        let_go(replay, life);
    }
    if (replay->on_event)
        replay->on_event(replay, event);
}

/* The records hold these to the end, so they have one holder that no event takes away. */
static void add_recorded(const struct record *record, void *context) {
    struct replay *replay = context;
    if (replay_find(replay, record->entry.array.id))
        return;
    struct record owner;
    bool has_owner = record->entry.flags & RECORD_VIEW &&
                     trace_record(replay->trace, record->owner_slot, &owner);
    struct life fields = {
        .id = record->entry.array.id,
        .base = has_owner ? owner.entry.array.id : 0,
        .bytes = record->entry.bytes,
        .layout = record->entry.layout,
        .label = record->label,
        .flags = record->entry.flags,
        .op = record->op,
        .created = {0, record->thread, record->step, record->scope, record->created}};
    add_life(replay, fields)->holders++;
}

static void forget_if_created(const struct event *event, void *context) {
    struct replay *replay = context;
    struct life *life = event->kind <= EVENT_VIEW ? replay_find(replay, event->arguments[0]) : NULL;
    if (!life)
        return;
    replay->live_bytes -= counted_bytes(life->bytes, life->flags);
    HASH_DEL(replay->lives, life);
    free(life);
}

static void add_note(json_t *notes, const struct trace *trace) {
    const char *reason = trace->header.level < LEVEL_TRACE ? "the level was under trace"
                         : trace->damaged                  ? "the trace is damaged"
                         : trace->header.events_dropped    ? "the oldest were dropped"
                                                           : NULL;
    if (reason)
        json_array_append_new(notes,
                              json_sprintf("pid %" PRIu32 ": events are missing (%s), so arrays "
                                           "that came and went may be missing too",
                                           trace->header.pid, reason));
}

void replay_run(struct replay *replay, json_t *notes) {
    /* An array that only its record tells of is taken to be there from the start. */
    trace_visit_records(replay->trace, add_recorded, replay);
    trace_visit_events(replay->trace, forget_if_created, replay);

    visit_events_by_time(replay->trace, follow, replay);
    struct life *life = replay->lives;
    HASH_CLEAR(hh, replay->lives);
    for (struct life *next; life; life = next) {
        next = life->hh.next;
        retire(replay, life);
    }
    add_note(notes, replay->trace);
}
