/* Narrowing a verb's result to some steps, a scope, an op, a label or a device. */
#pragma once

#include "report/trace.h"

#include <jansson.h>

/* Zeroed, it admits everything. The names are patterns, as in suppressions. */
struct filter {
    bool has_steps;
    uint64_t first_step, last_step;
    const char *scope, *op, *label;
    unsigned place; /* PLACE_HOST for what has no device copy, PLACE_DEVICE for what has, or 0 */
};

/* Each of these goes by those of the five that its subject has. */
bool filter_admits_step(const struct filter *filter, uint64_t step);
bool filter_admits_site(const struct filter *filter, const struct trace *trace,
                        const struct live_site *site);
bool filter_admits_record(const struct filter *filter, const struct trace *trace,
                          const struct record *record, const struct record *owner);
bool filter_admits_finding(const struct filter *filter, const json_t *finding);
bool filter_admits_event(const struct filter *filter, const struct trace *trace,
                         const struct event *event);
