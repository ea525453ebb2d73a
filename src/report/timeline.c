/* Live bytes over time, for the stacks that ever held the most and for the rest together. */
#include "report/phrase.h"
#include "report/report.h"
#include "report/samples.h"

enum { STACKS_SHOWN = 12 };

struct plot {
    const struct trace *trace;
    const struct filter *filter;
    struct height {
        uint64_t now, most;
    } *heights; /* by stack */
    uint32_t shown[STACKS_SHOWN];
    json_t *samples; /* NULL on the first pass */
};

static void note_sample(const struct moment *moment, void *context) {
    struct plot *plot = context;
    const struct sample *sample = moment->sample;
    bool is_shown =
        sample->pid == plot->trace->header.pid && filter_admits_step(plot->filter, sample->step);
    for (int pass = 0; pass < 2; pass++) {
        for (const struct site_change *at = moment->changes;
             at && at < moment->changes + moment->change_count; at++) {
            if (at->now.site.places & PLACE_PINNED ||
                at->now.site.created >= plot->trace->entry_count ||
                !filter_admits_site(plot->filter, plot->trace, &at->now.site))
                continue;
            struct height *height = &plot->heights[at->now.site.created];
            if (!pass)
                height->now += at->now.bytes - at->before.bytes;
            else if (height->now > height->most)
                height->most = height->now;
        }
    }
    if (!plot->samples || !is_shown)
        return;
    json_t *by_site = json_array();
    for (int i = 0; i < STACKS_SHOWN && plot->shown[i]; i++)
        json_array_append_new(by_site, json_count(plot->heights[plot->shown[i]].now));
    json_t *item =
        json_pack("{sf so so so so}", "seconds", trace_seconds(plot->trace, sample->ticks), "step",
                  json_count(sample->step), "arrays", json_count(sample->arrays), "bytes",
                  json_count(sample->bytes), "by_site", by_site);
    if (sample->resident)
        set_field(item, "resident_bytes", json_count(sample->resident));
    json_array_append_new(plot->samples, item);
}

void analyse_timeline(const struct analysis *analysis) {
    const struct trace *trace = analysis->trace;
    struct plot plot = {.trace = trace,
                        .filter = analysis->filter,
                        .heights = checked(calloc(trace->entry_count, sizeof(struct height)))};
    samples_visit(trace, note_sample, &plot);
    json_t *sites = json_array();
    for (int i = 0; i < STACKS_SHOWN; i++) {
        uint64_t most = 0;
        for (size_t stack = 1; stack < trace->entry_count; stack++) {
            plot.shown[i] = plot.heights[stack].most > most ? (uint32_t)stack : plot.shown[i];
            most = plot.heights[stack].most > most ? plot.heights[stack].most : most;
        }
        if (most)
            json_array_append_new(
                sites, json_pack("{so so}", "most_bytes", json_count(most), "created",
                                 symbols_stack(analysis->symbols, trace, plot.shown[i], false)));
        plot.heights[plot.shown[i]].most = 0;
    }
    memset(plot.heights, 0, trace->entry_count * sizeof *plot.heights);
    plot.samples = json_array();
    samples_visit(trace, note_sample, &plot);
    set_field(analysis->process, "timeline",
              json_pack("{so so}", "sites", sites, "samples", plot.samples));
    free(plot.heights);
}
