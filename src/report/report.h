/* The report is built once, as the JSON that docs/report.md describes; text is drawn from that. */
#pragma once

#include "report/filter.h"
#include "report/suppressions.h"
#include "report/symbols.h"
#include "report/traces.h"

/* What a report is to have beyond the usual. */
struct report_request {
    struct rules suppressions; /* beyond the traces' own */
    bool peak, profile, timeline;
    struct filter filter;
};

/* `request` may be NULL. */
json_t *report_build(const struct traces *traces, const struct report_request *request);
/* How many findings have this value in a field. */
size_t report_count(const json_t *report, const char *field, const char *value);
/* Without `everything`, long stacks and long lists are cut short. */
void report_print(FILE *out, const json_t *report, bool everything);

/* What the analyses of one trace add to. */
struct analysis {
    struct trace *trace;
    struct symbols *symbols;
    const struct filter *filter;
    json_t *process;
    json_t *findings, *live; /* objects, keyed by what makes two of them equal */
    json_t *suppressions;    /* those that apply to this trace */
};

void analyse_findings(const struct analysis *analysis);
void analyse_live_arrays(const struct analysis *analysis);
void analyse_growth(const struct analysis *analysis);
void analyse_pinned_buffers(const struct analysis *analysis);
void analyse_peak(const struct analysis *analysis);
void analyse_timeline(const struct analysis *analysis);
void analyse_profile(const struct analysis *analysis);

/* A warning about the buffers of a site. Takes over `message`. */
json_t *finding_of_site(const struct analysis *analysis, enum finding_kind kind,
                        const struct site_total *total, json_t *message);
/* Takes over `item`, and adds it to the findings unless a suppression hides it. */
void add_finding(const struct analysis *analysis, json_t *item, enum finding_kind kind);
/* An ENTRY_LARGEST, as a list. */
json_t *largest_arrays(const struct analysis *analysis, uint64_t number);
/* These two take over their argument, and return a list. */
json_t *values_of(json_t *object);
json_t *largest_first(json_t *list, const char *key);

/* The dtype, shape and label of an array, as fields. */
void set_type_fields(json_t *object, const struct trace *trace, uint64_t layout, uint64_t label);
/* Adds `item`, which it takes over, or adds its count to the equal one. Returns the one kept. */
json_t *merge_into(json_t *group, json_t *item, const struct trace *trace);

/* The events of one array and of its views, and the ops that made it; NULL if it is unknown. */
json_t *history_build(struct trace *trace, uint64_t id, const struct filter *filter);
void history_print(FILE *out, const json_t *history, bool everything);

struct terminal;
json_t *lineage_build(struct trace *trace, struct symbols *symbols, uint64_t id);
void lineage_print(const struct terminal *terminal, const json_t *item, int depth);
