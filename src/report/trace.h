/* The trace reader. It trusts nothing in the file, which may be damaged or still being written:
 * what it keeps it copies and checks first. */
#pragma once

#include "trace/describe.h"

#include <time.h>

struct trace {
    char *path;
    const uint8_t *bytes;
    size_t size;
    bool is_mapped; /* from a file, so its pages can be dropped and read again */
    bool running;
    bool damaged; /* some part was cut off or made no sense */
    struct trace_header header;
    struct thread_totals totals; /* of all threads; the peak is the highest */

    struct glossary glossary;
    struct entry **entries; /* by number; NULL where one was damaged */
    size_t entry_count;

    struct placed {
        const uint8_t *bytes; /* what follows the extent's header */
        size_t size;
        uint64_t order; /* a first slot, or a block's serial */
        enum { BLOCK_FILLING, BLOCK_STORED, BLOCK_PACKED } form;
    } *segments, *blocks; /* each sorted by `order` */
    void **unpacked;      /* the segments that are not in the file as they are */
    size_t unpacked_count;
    size_t segment_count, block_count;
    void *block_room; /* so a visitor of events must not begin another visit */

    struct in_flight *in_flight; /* for each thread that is in an op */
    size_t in_flight_count;
};

struct event {
    unsigned kind;
    uint64_t ticks;
    uint32_t thread, step, scope, stack;
    uint64_t arguments[MAX_EVENT_ARGUMENTS];
};

/* An event that is kept to be sorted. Equal times go by arrival, which keeps a thread's order. */
struct kept_event {
    struct event event;
    size_t arrival;
};
int compare_kept_events(const void *left, const void *right);

/* The name's number, or 0 if the event is of no op. */
static inline uint64_t event_op(const struct event *event) {
    static const int places[EVENT_END] = {
        [EVENT_CREATE] = 5,   [EVENT_INPUT] = 2,    [EVENT_OUTPUT] = 2,
        [EVENT_MUTATION] = 2, [EVENT_OP_BEGIN] = 1, [EVENT_OP_END] = 1};
    return places[event->kind] ? event->arguments[places[event->kind] - 1] : 0;
}

/* `bytes` must outlive the trace. NULL, with the reason in `error`, if they are no trace. */
struct trace *trace_parse(const uint8_t *bytes, size_t size, bool is_mapped, char *error,
                          size_t error_size);
void trace_free(struct trace *trace);

/* A payload, or NULL if that number is no entry of that kind. */
const void *trace_entry(const struct trace *trace, uint64_t number, enum entry_kind kind);
size_t trace_entry_size(const void *payload);
/* Each extent as it is in the file. */
void trace_visit_extents(struct trace *trace,
                         void (*visit)(const struct extent *extent, const uint8_t *body,
                                       size_t size, void *context),
                         void *context);
/* Keeps the reader's memory from following the file's size. */
void trace_forget_pages(const struct trace *trace, const uint8_t *start, size_t size);
/* The size of what a packed extent's body holds, or 0 if it is damaged. */
size_t unpack(const uint8_t *body, size_t size, void *room, size_t room_size);
/* False if the slot is not in the file. */
bool trace_record(const struct trace *trace, uint64_t slot, struct record *record);
/* Each record that something holds: live arrays, and freed owners whose views are live. */
void trace_visit_records(const struct trace *trace,
                         void (*visit)(const struct record *record, void *context), void *context);
/* Each thread's events come in order, a block at a time. */
void trace_visit_events(struct trace *trace,
                        void (*visit)(const struct event *event, void *context), void *context);
/* The same for `blocks[index]` alone. */
void trace_visit_block(struct trace *trace, size_t index,
                       void (*visit)(const struct event *event, void *context), void *context);
/* Shown on a terminal, once the work has gone on for half a second. `done` equal to `all` clears
 * it. It begins zeroed. */
struct progress {
    clock_t began;
    bool is_shown;
    int percent;
};
void progress_show(struct progress *progress, size_t done, size_t all);

static inline bool trace_is_running(const struct trace *trace) {
    return trace->running && !(trace->header.flags & TRACE_CRASHED);
}

double trace_seconds(const struct trace *trace, uint64_t ticks);
