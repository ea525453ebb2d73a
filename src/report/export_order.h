/* Merging the threads' blocks of events. */
#pragma once

#include "report/trace.h"

/* As trace_visit_events, but in the order of time across threads. */
void visit_events_by_time(struct trace *trace,
                          void (*visit)(const struct event *event, void *context), void *context);
