/* Findings carry no time, so each is put at the event that fits it best. */
#pragma once

#include "report/trace.h"

#include <jansson.h>

/* What the event and the finding have in common, beside the thread. The best last. */
enum fit { FIT_NONE, FIT_STEP, FIT_ARRAY, FIT_OP, FIT_MUTATION };

struct marks {
    struct mark {
        json_t *finding;
        enum fit fit;
        uint64_t ticks;
    } *items;
    size_t count;
    const struct trace *trace;
    struct watch *watches;
};

/* A mark for each of the report's findings that this process had. */
void marks_open(struct marks *marks, const json_t *report, const struct trace *trace);
/* Takes the events in the order of time. */
void marks_follow(struct marks *marks, const struct event *event);
void marks_close(struct marks *marks);
