/* The trace reader. It trusts nothing in the file, which may be damaged or still being written:
 * what it keeps it copies and checks first. */
#pragma once

#include "trace/describe.h"

struct trace {
    char *path;
    const uint8_t *bytes;
    size_t size;
    bool running;
    bool damaged; /* some part was cut off or made no sense */
    struct trace_header header;
    struct thread_totals totals; /* of all threads; the peak is the highest */

    struct glossary glossary;
    struct entry **entries; /* by number; NULL where one was damaged */
    size_t entry_count;

    struct placed {
        size_t offset, size; /* of what follows the extent's header */
        uint64_t order;      /* a first slot, or a block's serial */
        bool stored;         /* a block that has a checksum */
    } *segments, *blocks;    /* each sorted by `order` */
    size_t segment_count, block_count;

    struct in_flight *in_flight; /* for each thread that is in an op */
    size_t in_flight_count;
};

struct event {
    unsigned kind;
    uint64_t ticks;
    uint32_t thread, step, scope, stack;
    uint64_t arguments[MAX_EVENT_ARGUMENTS];
};

/* `bytes` must outlive the trace. NULL, with the reason in `error`, if they are no trace. */
struct trace *trace_parse(const uint8_t *bytes, size_t size, char *error, size_t error_size);
void trace_free(struct trace *trace);

/* A payload, or NULL if that number is no entry of that kind. */
const void *trace_entry(const struct trace *trace, uint64_t number, enum entry_kind kind);
size_t trace_entry_size(const void *payload);
/* False if the slot is not in the file. */
bool trace_record(const struct trace *trace, uint64_t slot, struct record *record);
/* Each record that something holds: live arrays, and freed owners whose views are live. */
void trace_visit_records(const struct trace *trace,
                         void (*visit)(const struct record *record, void *context), void *context);
/* Each thread's events come in order, a block at a time. */
void trace_visit_events(struct trace *trace,
                        void (*visit)(const struct event *event, void *context), void *context);
static inline bool trace_is_running(const struct trace *trace) {
    return trace->running && !(trace->header.flags & TRACE_CRASHED);
}

double trace_seconds(const struct trace *trace, uint64_t ticks);
