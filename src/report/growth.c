/* growth: a creation stack whose live bytes have a floor that is still rising at the end. */
#include "report/phrase.h"
#include "report/report.h"
#include "report/samples.h"

#include <math.h>

enum { WINDOWS = 6, LEAST_STEPS = 8 };
struct point {
    double x; /* a step, or seconds */
    uint64_t bytes, arrays;
};

/* A stack's totals, at each sample that changed them. */
struct series {
    struct reading {
        size_t sample;
        uint64_t bytes, arrays;
    } *levels;
    size_t count, rises;
    struct site_total example;
};

struct study {
    const struct trace *trace;
    bool by_step;
    struct series *series; /* by stack */
    struct used_sample {
        size_t index;
        double x;
    } *samples;
    size_t sample_count;
    double duration;
    uint64_t last_arrays; /* live at the last of those samples */
};

static void note_change(struct series *series, size_t sample, const struct site_change *change) {
    struct reading level = series->count ? series->levels[series->count - 1] : (struct reading){0};
    if (!series->count || level.sample != sample)
        series->levels = grow(series->levels, series->count++, sizeof level);
    series->levels[series->count - 1] =
        (struct reading){sample, level.bytes + change->now.bytes - change->before.bytes,
                         level.arrays + change->now.count - change->before.count};
    if (change->now.bytes > change->before.bytes) {
        series->rises++;
        series->example = change->now;
    }
}

static void note_sample(const struct moment *moment, void *context) {
    struct study *study = context;
    const struct sample *sample = moment->sample;
    for (size_t i = 0; i < moment->change_count; i++) {
        const struct live_site *site = &moment->changes[i].now.site;
        if (!(site->places & PLACE_PINNED) && site->created < study->trace->entry_count)
            note_change(&study->series[site->created], moment->index, &moment->changes[i]);
    }
    study->duration = trace_seconds(study->trace, sample->ticks);
    if (sample->pid != study->trace->header.pid ||
        sample->reason != (study->by_step ? SAMPLE_STEP : SAMPLE_CREATION))
        return;
    study->last_arrays = sample->arrays;
    study->samples = grow(study->samples, study->sample_count, sizeof *study->samples);
    study->samples[study->sample_count++] =
        (struct used_sample){moment->index, study->by_step ? sample->step : study->duration};
}

/* The first quarter is left to warm-up, and a fall at the very last sample to clean-up. */
static size_t points_of(const struct study *study, const struct series *series,
                        struct point *points) {
    double first = study->samples[0].x,
           from = first + (study->samples[study->sample_count - 1].x - first) / 4;
    struct reading level = {0};
    size_t count = 0, next = 0;
    for (const struct used_sample *at = study->samples; at < study->samples + study->sample_count;
         at++) {
        while (next < series->count && series->levels[next].sample <= at->index)
            level = series->levels[next++];
        if (at->x >= (study->by_step ? floor(from) : from))
            points[count++] = (struct point){at->x, level.bytes, level.arrays};
    }
    return count - (count > 1 && points[count - 1].bytes < points[count - 2].bytes);
}

/* A cache that has filled has been level for more samples than it ever paused before. */
static bool is_still_rising(const struct point *points, size_t count) {
    size_t highest = 0, longest_pause = 0;
    for (size_t at = 1; at < count; at++) {
        if (points[at].bytes <= points[highest].bytes)
            continue;
        longest_pause = at - highest - 1 > longest_pause ? at - highest - 1 : longest_pause;
        highest = at;
    }
    return count - highest - 1 <= 2 * longest_pause + 1;
}

/* Each window's lowest must pass the one before, which a sawtooth's does not; and the last must
 * pass the first window's highest, which teeth that were sampled unluckily do not. */
static bool find_rising_floor(const struct point *points, size_t count, struct point *first,
                              struct point *last) {
    uint64_t first_highest = 0;
    for (size_t window = 0; window < WINDOWS && count >= WINDOWS; window++) {
        const struct point *lowest = &points[count * window / WINDOWS];
        for (const struct point *at = lowest; at < &points[count * (window + 1) / WINDOWS]; at++) {
            lowest = at->bytes < lowest->bytes ? at : lowest;
            first_highest = !window && at->bytes > first_highest ? at->bytes : first_highest;
        }
        if (window && lowest->bytes <= last->bytes)
            return false;
        *(window ? last : first) = *last = *lowest;
    }
    return count >= WINDOWS && last->bytes > first_highest && last->x > first->x &&
           is_still_rising(points, count);
}

static void report(const struct analysis *analysis, const struct study *study,
                   const struct series *series, const struct point *first, const struct point *last,
                   const struct point *end) {
    double bytes = ((double)last->bytes - (double)first->bytes) / (last->x - first->x);
    double arrays = ((double)last->arrays - (double)first->arrays) / (last->x - first->x);
    struct phrase message;
    FILE *out = phrase_begin(&message);
    fputs("arrays made here grow by ", out);
    if (bytes < 1024)
        fprintf(out, "%.4g bytes", bytes);
    else
        describe_bytes(out, bytes < 0x1p63 ? (uint64_t)bytes : INT64_MAX);
    fprintf(out, arrays < 100 ? " and %.3g array%s a %s, to " : " and %.0f array%s a %s, to ",
            arrays, arrays == 1 ? "" : "s", study->by_step ? "step" : "second");
    describe_bytes(out, end->bytes);
    json_t *item = finding_of_site(analysis, KIND_GROWTH, &series->example, phrase_end(&message));
    set_field(item, "count", json_count(end->arrays));
    set_field(item, "bytes", json_count(end->bytes));
    set_field(item, study->by_step ? "bytes_per_step" : "bytes_per_second", json_real(bytes));
    set_field(item, study->by_step ? "arrays_per_step" : "arrays_per_second", json_real(arrays));
    add_finding(analysis, item, KIND_GROWTH);
}

/* Without steps, loading data looks like growth. But it ends before the run does, or else it is
 * brief and busy and frees next to nothing. */
static bool is_more_than_loading(const struct study *study) {
    double end = study->samples[study->sample_count - 1].x, seconds = end - study->samples[0].x;
    double created = (double)study->trace->totals.arrays_created;
    bool is_a_rush =
        seconds < 5 && created > 2000 * seconds && (double)study->last_arrays > 0.9 * created;
    return seconds >= 0.5 && end >= 0.8 * study->duration && !is_a_rush;
}

void analyse_growth(const struct analysis *analysis) {
    const struct trace *trace = analysis->trace;
    struct study study = {.trace = trace,
                          .by_step = trace->header.step >= LEAST_STEPS,
                          .series = checked(calloc(trace->entry_count, sizeof *study.series))};
    samples_visit(trace, note_sample, &study);
    bool can_tell =
        study.sample_count >= WINDOWS && (study.by_step || is_more_than_loading(&study));
    struct point *points = checked(calloc(study.sample_count + 1, sizeof *points)), first, last;
    for (struct series *series = study.series; series < study.series + trace->entry_count;
         series++) {
        size_t count =
            can_tell && series->rises >= WINDOWS - 1 ? points_of(&study, series, points) : 0;
        if (count && find_rising_floor(points, count, &first, &last))
            report(analysis, &study, series, &first, &last, &points[count - 1]);
        free(series->levels);
    }
    free(points);
    free(study.samples);
    free(study.series);
}
