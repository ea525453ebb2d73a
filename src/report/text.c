/* The text report. */
#include "report/phrase.h"
#include "report/report.h"
#include "report/terminal.h"

#include <inttypes.h>
#include <string.h>

enum { SHOWN_OF_EACH_KIND = 5, PROCESSES_SHOWN = 8 };

static void print_variants(FILE *out, const json_t *item) {
    uint64_t others = count_at(item, "count");
    size_t index;
    json_t *variant;
    json_array_foreach (json_object_get(item, "variants"), index, variant) {
        fprintf(out, "%s%" PRIu64 " of", index ? ", " : "  ", count_at(variant, "count"));
        print_type(out, variant);
        others -= count_at(variant, "count");
    }
    if (others)
        fprintf(out, ", and %" PRIu64 " more", others);
    fputc('\n', out);
}

/* Which array, and when: of the first occurrence, where there were several. */
static void print_subject(const struct terminal *terminal, const json_t *item, bool with_pid) {
    FILE *out = terminal->out;
    const json_t *pids = json_object_get(item, "pids");
    if (json_object_get(item, "variants"))
        print_variants(out, item);
    fputs(count_at(item, "count") > 1 ? "  first: " : "  ", out);
    if (json_object_get(item, "array")) {
        fprintf(out, "array %" PRIu64, count_at(item, "array"));
        print_type(out, item);
        fputs(", ", out);
    }
    fprintf(out, "step %" PRIu64, count_at(item, "step"));
    if (text_at(item, "scope")) {
        fputs(", scope ", out);
        describe_text(out, text_at(item, "scope"));
    }
    if (with_pid)
        fprintf(out, ", pid %lld", json_integer_value(json_array_get(pids, 0)));
    if (json_array_size(pids) > 1)
        fprintf(out, " (and in %zu more)", json_array_size(pids) - 1);
    fputc('\n', out);
    if (text_at(item, "compared"))
        fprintf(out,
                "  found by comparing %s memory before and after the op, so there is no line\n",
                text_at(item, "compared"));
}

static void print_stacks(const struct terminal *terminal, const json_t *item, const char *kind) {
    const json_t *stacks = json_object_get(item, "stacks");
    const json_t *at = json_object_get(stacks, "at"), *call = json_object_get(stacks, "call");
    const json_t *freed = json_object_get(stacks, "freed");
    bool twice = strcmp(kind, kind_name(KIND_DOUBLE_FREE)) == 0;
    bool after_free = strcmp(kind, kind_name(KIND_USE_AFTER_FREE)) == 0;
    fputc('\n', terminal->out);
    print_stack(terminal, "stored at", at, call);
    print_stack(terminal,
                twice               ? "freed again at"
                : after_free && !at ? "used at"
                                    : "op called at",
                call, NULL);
    print_stack(terminal, twice ? "first freed at" : "freed at", freed, call);
    print_stack(terminal, "made at", json_object_get(stacks, "created"), call ? call : at);
    if ((twice || after_free) && !freed)
        fputs("  it was freed too long ago for the trace to say where\n", terminal->out);
    fputc('\n', terminal->out);
}

static const char *kind_of(const json_t *item) {
    return text_at(item, "kind") ? text_at(item, "kind") : "live";
}

static void print_item(const struct terminal *terminal, const json_t *item, bool with_pid) {
    FILE *out = terminal->out;
    const char *kind = kind_of(item), *severity = text_at(item, "severity");
    if (severity)
        fprintf(out, "%s%s: %s%s", terminal->red, severity, kind, terminal->plain);
    else
        fprintf(out, "%s%s%s", terminal->yellow, kind, terminal->plain);
    if (severity && strcmp(kind, kind_name(KIND_LEAK)) != 0 && count_at(item, "count") > 1) {
        fputs(", ", out);
        print_count(out, count_at(item, "count"), "time");
    }
    fprintf(out, "\n  %s%s%s\n", terminal->bold, text_at(item, "message"), terminal->plain);
    print_subject(terminal, item, with_pid);
    print_stacks(terminal, item, kind);
}

static void print_items(const struct terminal *terminal, const json_t *items, bool with_pid) {
    size_t index, of_kind = 0;
    json_t *item;
    json_array_foreach (items, index, item) {
        if (++of_kind <= SHOWN_OF_EACH_KIND || terminal->everything)
            print_item(terminal, item, with_pid);
        const json_t *next = json_array_get(items, index + 1);
        if (next && strcmp(kind_of(next), kind_of(item)) == 0)
            continue;
        if (of_kind > SHOWN_OF_EACH_KIND && !terminal->everything)
            fprintf(terminal->out, "and %zu more of kind %s; --all or the JSON report has them\n\n",
                    of_kind - SHOWN_OF_EACH_KIND, kind_of(item));
        of_kind = 0;
    }
}

static void print_process(FILE *out, const json_t *process) {
    fputs("  ", out);
    describe_text(out, text_at(process, "command"));
    fprintf(out, " (pid %" PRIu64 ", level %s): ", count_at(process, "pid"),
            text_at(process, "level"));
    print_count(out, count_at(process, "arrays_created"), "array");
    fputs(", ", out);
    print_count(out, count_at(process, "ops_run"), "op");
    if (count_at(process, "steps")) {
        fputs(", ", out);
        print_count(out, count_at(process, "steps"), "step");
    }
    fputs(", peak ", out);
    describe_bytes(out, count_at(process, "peak_bytes"));
    const char *state = text_at(process, "state");
    if (strcmp(state, "exited") != 0) {
        fprintf(out, "\n    %s, with ",
                strcmp(state, "running") == 0 ? "still running"
                                              : "ended without a normal exit (so no leak check)");
        print_count(out, count_at(process, "live_arrays"), "live array");
        fputs(" in ", out);
        describe_bytes(out, count_at(process, "live_bytes"));
    }
    fputc('\n', out);
}

static void print_summary(const struct terminal *terminal, const json_t *report) {
    FILE *out = terminal->out;
    const json_t *processes = json_object_get(report, "processes");
    size_t index, errors = json_array_size(json_object_get(report, "findings"));
    json_t *item;
    json_array_foreach (json_object_get(report, "notes"), index, item)
        fprintf(out, "%snote:%s %s\n", terminal->yellow, terminal->plain, json_string_value(item));
    fprintf(out, "%sfunctrace: ", errors ? terminal->red : terminal->green);
    if (errors)
        print_count(out, errors, "error");
    else
        fputs("no findings", out);
    fprintf(out, "%s\n", terminal->plain);
    json_array_foreach (processes, index, item)
        if (index < PROCESSES_SHOWN || terminal->everything)
            print_process(out, item);
    if (index > PROCESSES_SHOWN && !terminal->everything)
        fprintf(out, "  and %zu more\n", index - PROCESSES_SHOWN);
}

void report_print(FILE *out, const json_t *report, bool everything) {
    struct terminal terminal;
    terminal_open(&terminal, out, everything);
    bool with_pid = json_array_size(json_object_get(report, "processes")) > 1;
    print_items(&terminal, json_object_get(report, "findings"), with_pid);
    print_items(&terminal, json_object_get(report, "live"), with_pid);
    print_summary(&terminal, report);
    terminal_close(&terminal);
}
