/* Folded stacks, for flame graphs: a line of frames, outermost first, and its bytes. */
#include "report/export.h"
#include "report/export_replay.h"
#include "report/phrase.h"
#include "report/samples.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

struct site {
    uint64_t stack_and_op, bytes;
    UT_hash_handle hh;
};

/* One process's bytes, by where their buffers were made. */
struct tally {
    struct trace *trace;
    json_t *notes;
    struct site *sites;
};

static void tally_add(struct tally *tally, uint32_t stack, uint32_t op, uint64_t bytes) {
    uint64_t key = (uint64_t)stack << 32 | op;
    struct site *site;
    HASH_FIND(hh, tally->sites, &key, sizeof key, site);
    if (!site) {
        site = checked(calloc(1, sizeof *site));
        site->stack_and_op = key;
        HASH_ADD(hh, tally->sites, stack_and_op, sizeof key, site);
    }
    site->bytes += bytes;
}

static void add_life(const struct replay *replay, const struct life *life) {
    if (!(life->flags & RECORD_INHERITED))
        tally_add(replay->context, life->created.stack, life->op,
                  counted_bytes(life->bytes, life->flags));
}

static void weigh_allocated(struct tally *tally) {
    struct replay replay = {.trace = tally->trace, .on_retired = add_life, .context = tally};
    replay_run(&replay, tally->notes);
}

static void add_record(const struct record *record, void *tally) {
    tally_add(tally, record->created, record->op,
              counted_bytes(record->entry.bytes, record->entry.flags));
}

static void weigh_live(struct tally *tally) {
    trace_visit_records(tally->trace, add_record, tally);
}

static void add_sites(const struct moment *moment, void *tally) {
    for (const struct counted_site *at = moment->sites->sites; at; at = at->hh.next)
        if (!(at->total.site.places & PLACE_PINNED))
            tally_add(tally, at->total.site.created, at->total.site.op, at->total.bytes);
}

static void weigh_peak(struct tally *tally) {
    size_t peak = samples_find_peak(tally->trace, &(struct filter){0});
    samples_visit_one(tally->trace, peak, add_sites, tally);
}

static const struct weighing {
    const char *name;
    void (*weigh)(struct tally *tally);
} weighings[] = {{"allocated", weigh_allocated}, {"live", weigh_live}, {"peak", weigh_peak}};

const struct weighing *weighing_named(const char *name) {
    for (size_t i = 0; i < sizeof weighings / sizeof *weighings; i++)
        if (strcasecmp(name, weighings[i].name) == 0)
            return &weighings[i];
    return NULL;
}

/* The format has no quoting: a semicolon would end the frame, and # may begin a comment. */
static void print_name(FILE *out, const char *name) {
    struct phrase spelt;
    describe_text(phrase_begin(&spelt), name && *name ? name : "?");
    json_t *string = phrase_end(&spelt);
    const char *text = json_string_value(string);
    for (const char *at = text; *at; at++)
        fprintf(out, *at == ';' || (*at == '#' && at == text) ? "\\x%02x" : "%c", *at);
    json_decref(string);
}

/* Each frame ends with a bracket, so that no name's last word is taken for a count. */
static void print_folded_frame(FILE *out, const json_t *frame) {
    const char *file = text_at(frame, "file"), *place = file ? file : text_at(frame, "module");
    fputc(';', out);
    print_name(out, text_at(frame, "function"));
    fputs(" (", out);
    print_name(out, place ? basename(place) : NULL);
    if (file)
        fprintf(out, ":%" PRIu64, count_at(frame, "line"));
    else if (place && !text_at(frame, "function"))
        fprintf(out, "+0x%" PRIx64, count_at(frame, "offset"));
    fputc(')', out);
}

static json_t *fold(struct symbols *symbols, const struct trace *trace, const struct site *site) {
    struct phrase line;
    FILE *out = phrase_begin(&line);
    print_name(out, trace->header.command);
    json_t *frames = symbols_stack(symbols, trace, site->stack_and_op >> 32, false);
    if (!json_array_size(frames))
        json_array_append_new(frames, json_object());
    for (size_t i = json_array_size(frames); i-- > 0;)
        print_folded_frame(out, json_array_get(frames, i));
    json_decref(frames);
    const char *op = trace_entry(trace, (uint32_t)site->stack_and_op, ENTRY_NAME);
    if (op) {
        fputc(';', out);
        print_name(out, op);
        fputs(" (op)", out);
    }
    return phrase_end(&line);
}

void export_folded(const struct export_job *job, FILE *out) {
    json_t *lines = json_object(), *bytes;
    for (size_t i = 0; i < job->traces->count; i++) {
        struct tally tally = {job->traces->items[i], json_object_get(job->report, "notes"), NULL};
        job->weighing->weigh(&tally);
        struct site *site = tally.sites;
        HASH_CLEAR(hh, tally.sites);
        for (struct site *next; site; site = next) {
            next = site->hh.next;
            json_t *line = site->bytes ? fold(job->symbols, tally.trace, site) : NULL;
            const char *key = json_string_value(line);
            if (key)
                set_field(lines, key, json_count(count_at(lines, key) + site->bytes));
            json_decref(line);
            free(site);
        }
    }
    const char *line;
    json_object_foreach (lines, line, bytes)
        fprintf(out, "%s %lld\n", line, json_integer_value(bytes));
    json_decref(lines);
}
