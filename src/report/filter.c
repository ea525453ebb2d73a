#include "report/filter.h"

#include "report/phrase.h"
#include "trace/rules.h"

static bool admits_name(const char *pattern, const char *name) {
    return !pattern || pattern_matches(pattern, name);
}

static bool admits_entry(const char *pattern, const struct trace *trace, uint64_t name) {
    return admits_name(pattern, pattern ? trace_entry(trace, name, ENTRY_NAME) : NULL);
}

static bool admits_place(const struct filter *filter, bool on_device) {
    return !filter->place || on_device == (filter->place == PLACE_DEVICE);
}

bool filter_admits_step(const struct filter *filter, uint64_t step) {
    return !filter->has_steps || (step >= filter->first_step && step <= filter->last_step);
}

bool filter_admits_site(const struct filter *filter, const struct trace *trace,
                        const struct live_site *site) {
    return admits_entry(filter->scope, trace, site->scope) &&
           admits_entry(filter->op, trace, site->op) &&
           admits_entry(filter->label, trace, site->label) &&
           admits_place(filter, site->places & PLACE_DEVICE);
}

bool filter_admits_record(const struct filter *filter, const struct trace *trace,
                          const struct record *record, const struct record *owner) {
    struct live_site site = {.op = record->op,
                             .scope = record->scope,
                             .label = record->label,
                             .places =
                                 owner->entry.flags & RECORD_ON_DEVICE ? PLACE_DEVICE : PLACE_HOST};
    return filter_admits_step(filter, record->step) && filter_admits_site(filter, trace, &site);
}

bool filter_admits_finding(const struct filter *filter, const json_t *finding) {
    return (!json_object_get(finding, "step") ||
            filter_admits_step(filter, count_at(finding, "step"))) &&
           admits_name(filter->scope, text_at(finding, "scope")) &&
           admits_name(filter->label, text_at(finding, "label")) &&
           (admits_name(filter->op, text_at(finding, "op")) ||
            admits_name(filter->op, text_at(finding, "other_op"))) &&
           admits_place(filter, json_is_true(json_object_get(finding, "on_device")));
}

bool filter_admits_event(const struct filter *filter, const struct trace *trace,
                         const struct event *event) {
    return filter_admits_step(filter, event->step) &&
           admits_entry(filter->scope, trace, event->scope) &&
           admits_entry(filter->op, trace, event_op(event)) &&
           (event->kind != EVENT_OP_END || admits_place(filter, event->arguments[2]));
}
