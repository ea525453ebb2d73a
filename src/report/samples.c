#include "report/samples.h"

#include "report/memory.h"

struct replay {
    const struct trace *trace;
    struct census sites, last;
    struct site_change *changes;
    size_t change_count, index;
    void (*visit)(const struct moment *moment, void *context);
    void *context;
};

static void note_change(struct replay *replay, const struct site_total *now) {
    replay->changes = grow(replay->changes, replay->change_count, sizeof *replay->changes);
    replay->changes[replay->change_count++].now = *now;
}

/* Totals count only once their sample follows them: the process may have been killed between. */
static void apply(struct replay *replay, const struct sample *sample) {
    for (struct site_change *at = replay->changes;
         replay->changes && at < replay->changes + replay->change_count; at++) {
        struct counted_site *site = checked(census_site(&replay->sites, &at->now.site));
        at->before = site->total;
        site->total = at->now;
        if (!at->now.count)
            census_drop(&replay->sites, site);
    }
    replay->visit(&(struct moment){sample, replay->index++, &replay->sites, replay->changes,
                                   replay->change_count},
                  replay->context);
    replay->change_count = 0;
}

static void count_record(const struct record *record, void *context) {
    struct replay *replay = context;
    struct record owner;
    bool has_owner = record->entry.flags & RECORD_VIEW &&
                     trace_record(replay->trace, record->owner_slot, &owner);
    census_add(&replay->last, record, has_owner ? &owner : NULL,
               trace_entry(replay->trace, record->entry.layout, ENTRY_LAYOUT));
}

static void apply_records(struct replay *replay, uint64_t ticks) {
    const struct trace *trace = replay->trace;
    replay->change_count = 0;
    for (const struct counted_site *site = replay->sites.sites; site; site = site->hh.next)
        census_site(&replay->last, &site->total.site); /* so that those that are gone become 0 */
    trace_visit_records(trace, count_record, replay);
    census_end(&replay->last);
    for (const struct counted_site *site = replay->last.sites; site; site = site->hh.next)
        note_change(replay, &site->total);
    apply(replay, &(struct sample){.reason = SAMPLE_END,
                                   .pid = trace->header.pid,
                                   .step = trace->header.step,
                                   .ticks = ticks,
                                   .arrays = replay->last.arrays,
                                   .bytes = replay->last.bytes});
}

void samples_visit(const struct trace *trace,
                   void (*visit)(const struct moment *moment, void *context), void *context) {
    struct replay replay = {.trace = trace, .visit = visit, .context = context};
    uint64_t ticks = trace->header.start_ticks;
    for (size_t i = 0; i < trace->entry_count; i++) {
        const struct site_total *rows = trace_entry(trace, i, ENTRY_TOTALS);
        const struct sample *sample = trace_entry(trace, i, ENTRY_SAMPLE);
        for (size_t row = 0; rows && row < trace_entry_size(rows) / sizeof *rows; row++)
            note_change(&replay, &rows[row]);
        if (sample) {
            ticks = sample->ticks;
            apply(&replay, sample);
        }
    }
    apply_records(&replay, ticks);
    census_free(&replay.sites);
    census_free(&replay.last);
    free(replay.changes);
}

struct choice {
    size_t index;
    void (*visit)(const struct moment *moment, void *context);
    void *context;
};

static void visit_if_chosen(const struct moment *moment, void *context) {
    const struct choice *choice = context;
    if (moment->index == choice->index)
        choice->visit(moment, choice->context);
}

void samples_visit_one(const struct trace *trace, size_t index,
                       void (*visit)(const struct moment *moment, void *context), void *context) {
    samples_visit(trace, visit_if_chosen, &(struct choice){index, visit, context});
}

struct highest {
    const struct filter *filter;
    uint32_t pid;
    uint64_t bytes;
    size_t index;
};

/* Of equals, the one that was taken as a peak knows the most. */
static void note_height(const struct moment *moment, void *context) {
    struct highest *highest = context;
    const struct sample *sample = moment->sample;
    if (sample->pid != highest->pid || !filter_admits_step(highest->filter, sample->step))
        return;
    if (highest->index == SIZE_MAX || sample->bytes > highest->bytes ||
        (sample->bytes == highest->bytes && sample->reason == SAMPLE_PEAK)) {
        highest->bytes = sample->bytes;
        highest->index = moment->index;
    }
}

size_t samples_find_peak(const struct trace *trace, const struct filter *filter) {
    struct highest highest = {filter, trace->header.pid, 0, SIZE_MAX};
    samples_visit(trace, note_height, &highest);
    return highest.index;
}
