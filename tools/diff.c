/* Compares two moments by site. A site is known by its functions and files without their lines, so
 * that it is the same one after an edit. */
#include "command.h"
#include "filter_flags.h"
#include "report/phrase.h"
#include "report/samples.h"
#include "report/terminal.h"
#include "trace/number.h"

#include <inttypes.h>
#include <string.h>

enum { KEY_AT = 0x100, KEY_FROM, KEY_TO, KEY_LIMIT, SITES_SHOWN = 10 };

/* A step, or one of these. */
#define AT_PEAK UINT64_MAX
#define AT_END (UINT64_MAX - 1)

static struct {
    uint64_t moments[2];
    bool has_limit;
    uint64_t limit;
    struct filter filter;
} request = {.moments = {AT_PEAK, AT_PEAK}};

static error_t parse(int key, char *value, struct argp_state *state) {
    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = state->input;
        state->child_inputs[1] = &request.filter;
    } else if (key == KEY_LIMIT) {
        if (!(request.has_limit = number_parse(value, true, &request.limit)))
            argp_error(state, "--max-growth takes bytes, with an optional K, M or G");
    } else if (key == KEY_AT || key == KEY_FROM || key == KEY_TO) {
        uint64_t moment = strcasecmp(value, "peak") == 0 ? AT_PEAK : AT_END;
        if (moment == AT_END && strcasecmp(value, "end") != 0 &&
            (!number_parse(value, false, &moment) || moment > UINT32_MAX))
            argp_error(state, "\"%s\" is not peak, end or a step", value);
        request.moments[key == KEY_TO] = request.moments[key != KEY_FROM] = moment;
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

struct search {
    uint32_t pid;
    uint64_t step;
    size_t index;
    bool is_found;
};

static void find_moment(const struct moment *moment, void *context) {
    struct search *search = context;
    const struct sample *sample = moment->sample;
    bool fits = search->step == AT_END
                    ? sample->reason == SAMPLE_END
                    : sample->reason == SAMPLE_STEP && sample->step <= search->step;
    if (fits && sample->pid == search->pid)
        *search = (struct search){search->pid, search->step, moment->index, true};
}

struct side {
    const char *name; /* "before" or "after" */
    struct symbols *symbols;
    const struct trace *trace;
    json_t *sites, *summary;
    bool is_partial;
};

static char *identity_of(const json_t *frames) {
    struct phrase key;
    FILE *out = phrase_begin(&key);
    size_t index;
    json_t *frame;
    json_array_foreach (frames, index, frame) {
        const char *path = text_at(frame, text_at(frame, "file") ? "file" : "module"),
                   *function = text_at(frame, "function");
        fprintf(out, "%s\n%s\n", function ? function : "",
                text_at(frame, "file") || !function ? basename(path ? path : "") : "");
        if (!function)
            fprintf(out, "%" PRIu64 "\n", count_at(frame, "offset"));
    }
    fclose(out);
    return checked(key.text);
}

static void add_up(json_t *totals, uint64_t arrays, uint64_t bytes) {
    set_field(totals, "arrays", json_count(count_at(totals, "arrays") + arrays));
    set_field(totals, "bytes", json_count(count_at(totals, "bytes") + bytes));
}

static json_t *no_arrays(void) {
    return json_pack("{si si}", "arrays", 0, "bytes", 0);
}

/* One site may join several lines. */
static void add_to_line(json_t *site, json_t *frames, json_int_t change) {
    char *key = checked(json_dumps(frames, JSON_COMPACT));
    json_t *lines = json_object_get(site, "lines");
    change += json_integer_value(json_array_get(json_object_get(lines, key), 1));
    json_object_set_new_nocheck(lines, key, json_pack("[OI]", frames, change));
    free(key);
}

/* Names the line that moved furthest in the direction that the site did. */
static void choose_line(json_t *site, bool has_grown) {
    json_t *line, *best = NULL;
    const char *key;
    json_object_foreach (json_object_get(site, "lines"), key, line)
        if (!best || has_grown == (json_integer_value(json_array_get(line, 1)) >
                                   json_integer_value(json_array_get(best, 1))))
            best = line;
    json_object_set(site, "created", json_array_get(best, 0));
    json_object_del(site, "lines");
}

static void add_moment(const struct moment *moment, void *context) {
    const struct side *side = context;
    set_field(side->summary, "step", json_count(moment->sample->step));
    for (const struct counted_site *at = moment->sites->sites; at; at = at->hh.next) {
        if (at->total.site.places & PLACE_PINNED ||
            !filter_admits_site(&request.filter, side->trace, &at->total.site))
            continue;
        json_t *frames = symbols_stack(side->symbols, side->trace, at->total.site.created, false);
        char *key = identity_of(frames);
        json_t *site = json_object_get(side->sites, key);
        if (!site)
            json_object_set_new_nocheck(side->sites, key,
                                        site = json_pack("{so so s{}}", "before", no_arrays(),
                                                         "after", no_arrays(), "lines"));
        json_int_t bytes = (json_int_t)(at->total.bytes % (1ULL << 56));
        add_to_line(site, frames, strcmp(side->name, "after") == 0 ? bytes : -bytes);
        add_up(json_object_get(site, side->name), at->total.count, at->total.bytes);
        add_up(side->summary, at->total.count, at->total.bytes);
        json_decref(frames);
        free(key);
    }
}

/* The processes of a folder are added together, each at its own moment. */
static bool add_side(struct side *side, const char *path, uint64_t when) {
    struct traces traces;
    if (!open_some_traces(&traces, path))
        return false;
    bool has_moment = false;
    for (size_t i = 0; i < traces.count; i++) {
        const struct trace *trace = side->trace = traces.items[i];
        struct search search = {trace->header.pid, when,
                                when == AT_PEAK ? samples_find_peak(trace, &request.filter) : 0,
                                when == AT_PEAK};
        if (when == AT_END || when < trace->header.step)
            samples_visit(trace, find_moment, &search);
        if (search.is_found)
            samples_visit_one(trace, search.index, add_moment, side);
        has_moment |= search.is_found;
        if (trace->damaged || trace->header.flags & TRACE_WRITE_FAILED) {
            error(0, 0, "%s is damaged or incomplete, so sites may be missing", trace->path);
            side->is_partial = true;
        }
    }
    side->is_partial |= traces.unreadable > 0;
    traces_close(&traces);
    if (!has_moment)
        error(0, 0, "%s: no process got to the end of step %" PRIu64, path, when);
    return has_moment;
}

static json_int_t change_of(const json_t *item, const char *key) {
    return (json_int_t)count_at(json_object_get(item, "after"), key) -
           (json_int_t)count_at(json_object_get(item, "before"), key);
}

static void print_change(FILE *out, const json_t *item) {
    json_int_t bytes = change_of(item, "bytes");
    print_bytes_column(out, (uint64_t)llabs(bytes), bytes < 0 ? "-" : "+");
    fprintf(out, "%+lld array%s", change_of(item, "arrays"),
            llabs(change_of(item, "arrays")) == 1 ? "" : "s");
}

static void print_diff(FILE *out, const json_t *diff, bool everything) {
    struct terminal terminal;
    terminal_open(&terminal, out, everything);
    const json_t *sites = json_object_get(diff, "sites");
    size_t index, count = json_array_size(sites);
    json_t *site;
    json_array_foreach (sites, index, site) {
        bool is_shown = everything || index < SITES_SHOWN || index + SITES_SHOWN / 2 >= count;
        if (!is_shown && index == SITES_SHOWN)
            fprintf(out, "%14s  and %zu more\n", "", count - SITES_SHOWN - SITES_SHOWN / 2);
        if (!is_shown)
            continue;
        print_change(out, site);
        fputs(", made in ", out);
        print_telling_frame(&terminal, json_object_get(site, "created"));
        fputc('\n', out);
    }
    print_change(out, diff);
    for (int i = 0; i < 2; i++) {
        const json_t *side = json_object_get(diff, i ? "after" : "before");
        fputs(i ? " to " : " in all, from ", out);
        describe_bytes(out, count_at(side, "bytes"));
        fprintf(out, " at step %" PRIu64, count_at(side, "step"));
    }
    fputc('\n', out);
    if (json_is_true(json_object_get(diff, "failed")))
        fprintf(out, "%sfunctrace: that is more than --max-growth%s\n", terminal.red,
                terminal.plain);
    terminal_close(&terminal);
}

static json_t *changed_sites(json_t *sites) {
    json_t *changed = json_array(), *site;
    const char *key;
    json_object_foreach (sites, key, site) {
        set_field(site, "change", json_integer(change_of(site, "bytes")));
        choose_line(site, change_of(site, "bytes") >= 0);
        if (change_of(site, "bytes") || change_of(site, "arrays"))
            json_array_append(changed, site);
    }
    json_decref(sites);
    return largest_first(changed, "change");
}

int verb_diff(int argc, char **argv) {
    const struct argp parser = {
        .options =
            (const struct argp_option[]){
                {"at", KEY_AT, "MOMENT", 0,
                 "Compare both at peak (the default), end, or the end of a step", 0},
                {"from", KEY_FROM, "MOMENT", 0, "The same for the first trace alone", 0},
                {"to", KEY_TO, "MOMENT", 0, "The same for the second", 0},
                {"max-growth", KEY_LIMIT, "BYTES", 0,
                 "Exit with 23 if the second holds more than this beyond the first", 0},
                {0}},
        .parser = parse,
        .children = (const struct argp_child[]){
            {.argp = &abridged_output_argp}, {.argp = &site_filter_argp}, {0}}};
    struct arguments arguments = {.wanted = 2};
    arguments_parse(
        argc, argv, "TRACE TRACE",
        "Compare the live arrays of two runs, or of two steps, by where they were made.\v"
        "Examples:\n"
        "  functrace diff main-traces branch-traces --max-growth 10M\n"
        "  functrace diff traces traces --from 10 --to 100",
        &parser, &arguments);
    json_t *diff =
        json_pack("{si so so}", "version", 1, "before", no_arrays(), "after", no_arrays());
    struct side side = {.symbols = symbols_open(), .sites = json_object()};
    bool is_read = true;
    for (int i = 0; i < 2 && is_read; i++) {
        side.name = i ? "after" : "before";
        side.summary = json_object_get(diff, side.name);
        is_read = add_side(&side, arguments.words[i], request.moments[i]);
    }
    json_t *notes = json_array();
    symbols_add_notes(side.symbols, notes);
    for (size_t i = 0; i < json_array_size(notes); i++)
        error(0, 0, "note: %s", json_string_value(json_array_get(notes, i)));
    json_decref(notes);
    symbols_close(side.symbols);
    json_int_t change = change_of(diff, "bytes");
    bool failed = request.has_limit && change > 0 && (uint64_t)change > request.limit;
    set_field(diff, "change", json_integer(change));
    set_field(diff, "failed", json_boolean(failed));
    set_field(diff, "sites", changed_sites(side.sites));
    if (is_read && request.has_limit && side.is_partial && !failed) {
        error(0, 0, "part of a trace is missing, so --max-growth cannot pass");
        is_read = false;
    }
    if (!is_read) {
        json_decref(diff);
        return EXIT_WRONG_CALL;
    }
    int status = output_write(&arguments.output, diff, print_diff);
    return status ? status : failed ? EXIT_FINDINGS : 0;
}
