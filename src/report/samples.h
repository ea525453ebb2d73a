/* A trace's samples of the live set, in order, ending with one made from its records. */
#pragma once

#include "report/filter.h"
#include "trace/census.h"

/* `sites` holds every site's totals as of this sample, and `changes` those that are new in it. A
 * child of fork has its parent's samples too, with another pid. */
struct moment {
    const struct sample *sample;
    size_t index;
    const struct census *sites;
    const struct site_change {
        struct site_total before, now;
    } *changes;
    size_t change_count;
};

void samples_visit(const struct trace *trace,
                   void (*visit)(const struct moment *moment, void *context), void *context);
/* The same, for only the sample with this index. */
void samples_visit_one(const struct trace *trace, size_t index,
                       void (*visit)(const struct moment *moment, void *context), void *context);
/* The index of the process's own sample with the most bytes, among the filter's steps; SIZE_MAX if
 * there is none. */
size_t samples_find_peak(const struct trace *trace, const struct filter *filter);
