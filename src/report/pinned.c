/* pinned-buffer: small views that alone keep much larger buffers alive, and not just in passing. */
#include "report/phrase.h"
#include "report/report.h"
#include "report/samples.h"

enum { LEAST_BYTES = 1 << 20, MANY_BUFFERS = 4, MANY_STEPS = 2 };
static const double long_seconds = 0.1;

struct spell {
    struct live_site site; /* the key */
    bool is_on;
    uint64_t first_array;
    uint32_t since_step;
    double since;
    struct site_total now, worst; /* `worst` only once it has counted */
    UT_hash_handle hh;
};

struct watch {
    const struct trace *trace;
    struct spell *spells;
};

static void note_sample(const struct moment *moment, void *context) {
    struct watch *watch = context;
    const struct sample *sample = moment->sample;
    double seconds = trace_seconds(watch->trace, sample->ticks);
    struct spell *spell;
    for (size_t i = 0; i < moment->change_count; i++) {
        const struct site_total *now = &moment->changes[i].now;
        if (!(now->site.places & PLACE_PINNED))
            continue;
        HASH_FIND(hh, watch->spells, &now->site, sizeof now->site, spell);
        if (!spell) {
            spell = checked(calloc(1, sizeof *spell));
            spell->site = now->site;
            HASH_ADD(hh, watch->spells, site, sizeof spell->site, spell);
        }
        spell->now = *now;
    }
    /* The totals say nothing of the time between samples, so a spell is of one buffer. */
    for (spell = watch->spells; spell; spell = spell->hh.next) {
        if (!spell->is_on || spell->now.array != spell->first_array) {
            spell->since = seconds;
            spell->since_step = sample->step;
            spell->first_array = spell->now.array;
        }
        spell->is_on = spell->now.count > 0;
        bool lasts = sample->reason == SAMPLE_END || spell->now.count >= MANY_BUFFERS ||
                     sample->step - spell->since_step >= MANY_STEPS ||
                     seconds - spell->since >= long_seconds;
        if (sample->pid == watch->trace->header.pid && lasts &&
            spell->now.bytes > spell->worst.bytes)
            spell->worst = spell->now;
    }
}

static void report(const struct analysis *analysis, const struct site_total *total) {
    struct phrase message;
    FILE *out = phrase_begin(&message);
    fputs("views of ", out);
    describe_bytes(out, total->viewed);
    fputs(" keep ", out);
    describe_bytes(out, total->bytes);
    fprintf(out, " alive, in %llu buffer%s that nothing else holds",
            (unsigned long long)total->count, total->count == 1 ? "" : "s");
    json_t *item = finding_of_site(analysis, KIND_PINNED_BUFFER, total, phrase_end(&message));
    set_field(item, "viewed_bytes", json_count(total->viewed));
    set_field(json_object_get(item, "stacks"), "call",
              symbols_stack(analysis->symbols, analysis->trace, total->site.view, false));
    add_finding(analysis, item, KIND_PINNED_BUFFER);
}

void analyse_pinned_buffers(const struct analysis *analysis) {
    struct watch watch = {analysis->trace, NULL};
    samples_visit(analysis->trace, note_sample, &watch);
    struct spell *spell = watch.spells;
    HASH_CLEAR(hh, watch.spells);
    for (struct spell *next; spell; spell = next) {
        next = spell->hh.next;
        if (spell->worst.bytes >= LEAST_BYTES)
            report(analysis, &spell->worst);
        free(spell);
    }
}
