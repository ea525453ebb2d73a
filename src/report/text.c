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

static int compare_numbers(const void *left, const void *right) {
    json_int_t a = *(const json_int_t *)left, b = *(const json_int_t *)right;
    return (a > b) - (a < b);
}

/* As 0-2, 4-63, so that a rank that is missing shows. */
static void print_ranks(FILE *out, const json_t *list) {
    size_t count = json_array_size(list);
    json_int_t *ranks = checked(calloc(count, sizeof *ranks));
    for (size_t i = 0; i < count; i++)
        ranks[i] = json_integer_value(json_array_get(list, i));
    qsort(ranks, count, sizeof *ranks, compare_numbers);
    for (size_t first = 0, last; first < count; first = last + 1) {
        for (last = first; last + 1 < count && ranks[last + 1] == ranks[last] + 1;)
            last++;
        fprintf(out, "%s%lld",
                first       ? ", "
                : count > 1 ? ", on ranks "
                            : ", only on rank ",
                ranks[first]);
        if (last > first)
            fprintf(out, "-%lld", ranks[last]);
    }
    free(ranks);
}

/* Which array, and when: of the first occurrence, where there were several. */
static void print_subject(const struct terminal *terminal, const json_t *item, bool with_pid) {
    FILE *out = terminal->out;
    const json_t *pids = json_object_get(item, "pids");
    if (json_object_get(item, "variants"))
        print_variants(out, item);
    bool has_step = json_object_get(item, "step");
    fputs(count_at(item, "count") <= 1 ? "  " : has_step ? "  first: " : "  such as ", out);
    if (json_object_get(item, "array")) {
        fprintf(out, "array %" PRIu64, count_at(item, "array"));
        print_type(out, item);
        fputs(has_step ? ", " : "", out);
    }
    if (has_step)
        fprintf(out, "step %" PRIu64, count_at(item, "step"));
    if (text_at(item, "scope")) {
        fputs(", scope ", out);
        describe_text(out, text_at(item, "scope"));
    }
    if (json_object_get(item, "ranks"))
        print_ranks(out, json_object_get(item, "ranks"));
    else if (with_pid)
        fprintf(out, ", pid %lld", json_integer_value(json_array_get(pids, 0)));
    if (json_array_size(pids) > 1 && !json_object_get(item, "ranks"))
        fprintf(out, " (and in %zu more)", json_array_size(pids) - 1);
    fputc('\n', out);
    if (text_at(item, "compared"))
        fprintf(out,
                "  found by comparing %s memory before and after the op, so there is no line\n",
                text_at(item, "compared"));
}

static bool has_text(const json_t *item, const char *key, const char *text) {
    return text_at(item, key) && strcmp(text_at(item, key), text) == 0;
}

static const char *title_of_call(const json_t *item, int kind) {
    if (kind == KIND_DOUBLE_FREE)
        return "freed again at";
    if (kind == KIND_USE_AFTER_FREE && !text_at(item, "cause"))
        return "used at";
    if (kind == KIND_PINNED_BUFFER)
        return "view made at";
    if (kind == KIND_RACE)
        return has_text(item, "cause", "free") ? "freed at" : "called at";
    if (text_at(item, "op"))
        return "op called at";
    return kind == KIND_MEMORY_LIMIT ? "asked for at" : "noticed at";
}

static const char *title_of_other(const json_t *item, int kind) {
    if (kind == KIND_STALE_COPY)
        return has_text(item, "cause", "copied") ? "copied at" : "device op called at";
    if (has_text(item, "cause", "wrap"))
        return "wrapped at";
    return kind == KIND_RACE ? "the other thread's op called at" : "last handed out for writing at";
}

static void print_largest(const struct terminal *terminal, const json_t *arrays) {
    size_t index;
    json_t *array;
    json_array_foreach (arrays, index, array) {
        fputs(index ? "" : "  the largest live arrays\n", terminal->out);
        print_bytes_column(terminal->out, count_at(array, "bytes"), "");
        fprintf(terminal->out, "array %" PRIu64, count_at(array, "array"));
        print_type(terminal->out, array);
        fputs(", made in ", terminal->out);
        print_telling_frame(terminal, json_object_get(array, "created"));
        fputc('\n', terminal->out);
    }
}

static void print_stacks(const struct terminal *terminal, const json_t *item, const char *name) {
    const json_t *stacks = json_object_get(item, "stacks");
    const json_t *at = json_object_get(stacks, "at"), *call = json_object_get(stacks, "call");
    const json_t *freed = json_object_get(stacks, "freed"), *shown = call ? call : at;
    int kind = kind_named(name, strlen(name));
    fputc('\n', terminal->out);
    print_stack(terminal,
                kind == KIND_CRASH                 ? "crashed at"
                : has_text(item, "access", "load") ? "loaded at"
                                                   : "stored at",
                at, call);
    print_stack(terminal, title_of_call(item, kind), call, NULL);
    print_stack(terminal, title_of_other(item, kind), json_object_get(stacks, "other"), shown);
    print_stack(terminal, kind == KIND_DOUBLE_FREE ? "first freed at" : "freed at", freed, shown);
    if (!freed && json_array_size(call) && json_equal(json_object_get(stacks, "created"), call))
        fputs("  made on that line\n", terminal->out);
    else
        print_stack(terminal, "made at", json_object_get(stacks, "created"), shown);
    if ((kind == KIND_DOUBLE_FREE || kind == KIND_USE_AFTER_FREE) && !freed)
        fputs("  it was freed too long ago for the trace to say where\n", terminal->out);
    print_largest(terminal, json_object_get(item, "largest"));
    fputc('\n', terminal->out);
}

static const char *kind_of(const json_t *item) {
    return text_at(item, "kind") ? text_at(item, "kind") : "live";
}

static void print_item(const struct terminal *terminal, const json_t *item, bool with_pid) {
    FILE *out = terminal->out;
    const char *kind = kind_of(item), *severity = text_at(item, "severity");
    if (severity)
        fprintf(out, "%s%s: %s%s",
                has_text(item, "severity", "error") ? terminal->red : terminal->yellow, severity,
                kind, terminal->plain);
    else
        fprintf(out, "%s%s%s", terminal->yellow, kind, terminal->plain);
    if (severity && !kind_is_derived((unsigned)kind_named(kind, strlen(kind))) &&
        count_at(item, "count") > 1) {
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
    fputs(" (", out);
    print_process_name(out, process);
    fprintf(out, ", level %s): ", text_at(process, "level"));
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

static void print_suppressions(const struct terminal *terminal, const json_t *suppressions) {
    size_t index, unused = 0;
    json_t *item;
    json_array_foreach (suppressions, index, item) {
        bool is_shown = count_at(item, "count") || terminal->everything;
        unused += !is_shown;
        if (!is_shown)
            continue;
        fprintf(terminal->out, "suppressed: %" PRIu64 " by %s:", count_at(item, "count"),
                text_at(item, "kind"));
        describe_text(terminal->out, text_at(item, "pattern"));
        fputc('\n', terminal->out);
    }
    if (!unused)
        return;
    print_count(terminal->out, unused, "suppression");
    fputs(" hid nothing; --all shows which\n", terminal->out);
}

static void print_summary(const struct terminal *terminal, const json_t *report) {
    FILE *out = terminal->out;
    const json_t *processes = json_object_get(report, "processes");
    size_t index, errors = report_count(report, "severity", "error"),
                  warnings = report_count(report, "severity", "warning");
    json_t *item;
    json_array_foreach (json_object_get(report, "notes"), index, item)
        fprintf(out, "%snote:%s %s\n", terminal->yellow, terminal->plain, json_string_value(item));
    print_suppressions(terminal, json_object_get(report, "suppressions"));
    fprintf(out, "%sfunctrace: ",
            errors     ? terminal->red
            : warnings ? terminal->yellow
                       : terminal->green);
    if (errors)
        print_count(out, errors, "error");
    fputs(errors && warnings ? ", " : errors || warnings ? "" : "no findings", out);
    if (warnings)
        print_count(out, warnings, "warning");
    bool is_partial = false;
    json_array_foreach (processes, index, item)
        is_partial |= json_is_true(json_object_get(item, "partial"));
    fputs(is_partial ? " in the part of the run that could be recorded" : "", out);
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
    /* These would bury a crash. */
    bool shows_the_end = everything || !report_count(report, "kind", kind_name(KIND_CRASH));
    if (shows_the_end)
        print_items(&terminal, json_object_get(report, "live"), with_pid);
    size_t index;
    json_t *process;
    json_array_foreach (json_object_get(report, "processes"), index, process)
        if (index < PROCESSES_SHOWN || everything)
            print_process_sections(&terminal, process, shows_the_end);
    print_summary(&terminal, report);
    terminal_close(&terminal);
}
