/* The sections of the text report that are about one process: its ops in flight, its peak, its
 * timeline and its profile. */
#include "report/phrase.h"
#include "report/report.h"
#include "report/terminal.h"

#include <inttypes.h>

enum { ROWS_SHOWN = 10 };

static double real_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static void print_title(const struct terminal *terminal, const char *title, const json_t *process) {
    fprintf(terminal->out, "%s%s%s of ", terminal->yellow, title, terminal->plain);
    print_process_name(terminal->out, process);
    fputc('\n', terminal->out);
}

static void print_site_row(const struct terminal *terminal, const json_t *site) {
    print_count(terminal->out, count_at(site, "count"), "array");
    if (text_at(site, "op")) {
        fputs(" from ", terminal->out);
        describe_text(terminal->out, text_at(site, "op"));
    }
    fputs(", made in ", terminal->out);
    print_telling_frame(terminal, json_object_get(site, "created"));
}

static void print_scope_row(const struct terminal *terminal, const json_t *scope) {
    describe_text(terminal->out, text_at(scope, "scope") ? text_at(scope, "scope") : "(no scope)");
}

static void print_device_row(const struct terminal *terminal, const json_t *device) {
    fputs(text_at(device, "device"), terminal->out);
}

static void print_idle_row(const struct terminal *terminal, const json_t *array) {
    fprintf(terminal->out, "array %" PRIu64, count_at(array, "array"));
    print_type(terminal->out, array);
    if (!json_object_get(array, "last_use")) {
        fputs(", in none of the events that were kept", terminal->out);
        return;
    }
    fprintf(terminal->out, ", for %.3g s, since step %" PRIu64 " in ",
            real_at(array, "idle_seconds"), count_at(array, "last_step"));
    print_telling_frame(terminal, json_object_get(array, "last_use"));
}

static void print_rows(const struct terminal *terminal, const char *title, const json_t *rows,
                       void (*print_row)(const struct terminal *terminal, const json_t *row)) {
    size_t index;
    json_t *row;
    json_array_foreach (rows, index, row) {
        if (!index)
            fprintf(terminal->out, "  %s\n", title);
        if (index == ROWS_SHOWN && !terminal->everything) {
            fprintf(terminal->out, "    and %zu more\n", json_array_size(rows) - index);
            break;
        }
        print_bytes_column(terminal->out, count_at(row, "bytes"), "");
        print_row(terminal, row);
        fputc('\n', terminal->out);
    }
}

static void print_peak(const struct terminal *terminal, const json_t *process, const json_t *peak) {
    FILE *out = terminal->out;
    print_title(terminal, "peak", process);
    fprintf(out, "  %s", terminal->bold);
    describe_bytes(out, count_at(peak, "bytes"));
    fprintf(out, "%s at step %" PRIu64 ", %.3g s in", terminal->plain, count_at(peak, "step"),
            real_at(peak, "seconds"));
    if (count_at(peak, "resident_bytes")) {
        fputs(", when the process had ", out);
        describe_bytes(out, count_at(peak, "resident_bytes"));
        fputs(" resident", out);
    }
    fputs("\n\n", out);
    print_rows(terminal, "by site", json_object_get(peak, "sites"), print_site_row);
    print_rows(terminal, "by scope", json_object_get(peak, "scopes"), print_scope_row);
    print_rows(terminal, "by device", json_object_get(peak, "devices"), print_device_row);
    print_rows(terminal, "of the largest arrays, those unused for longest",
               json_object_get(peak, "idle"), print_idle_row);
    fputc('\n', out);
}

static void print_profile(const struct terminal *terminal, const json_t *process,
                          const json_t *profile) {
    FILE *out = terminal->out;
    print_title(terminal, "ops", process);
    if (!json_array_size(profile))
        fputs("  none to show; ops are recorded from level trace up\n", out);
    size_t index;
    json_t *row;
    json_array_foreach (profile, index, row) {
        if (!index)
            fprintf(out, "  %12s %12s %12s %13s  op\n", "calls", "own ms", "with inner",
                    "operands");
        fprintf(out, "  %12" PRIu64 " %12.3f %12.3f", count_at(row, "calls"),
                1e3 * real_at(row, "own_seconds"), 1e3 * real_at(row, "seconds"));
        print_bytes_column(out, count_at(row, "bytes"), "");
        describe_text(out, text_at(row, "op") ? text_at(row, "op") : "?");
        fputc('\n', out);
    }
    fputc('\n', out);
}

/* Each row is the highest sample of its stretch of time. */
static void print_timeline(const struct terminal *terminal, const json_t *process,
                           const json_t *samples) {
    enum { ROWS = 20, BAR = 40 };
    const json_t *rows[ROWS] = {NULL};
    size_t index, count = json_array_size(samples);
    double start = real_at(json_array_get(samples, 0), "seconds"), most = 1;
    double span = real_at(json_array_get(samples, count - 1), "seconds") - start;
    json_t *sample;
    json_array_foreach (samples, index, sample) {
        double share = span > 0 ? (real_at(sample, "seconds") - start) / span : 0;
        const json_t **row = &rows[share > 0 ? (share < 1 ? (int)(share * ROWS) : ROWS - 1) : 0];
        *row = !*row || count_at(sample, "bytes") > count_at(*row, "bytes") ? sample : *row;
        most = real_at(sample, "bytes") > most ? real_at(sample, "bytes") : most;
    }
    print_title(terminal, "timeline", process);
    for (int i = 0; i < ROWS; i++) {
        if (!rows[i])
            continue;
        fprintf(terminal->out, "  %10.4f s  step %-8" PRIu64, real_at(rows[i], "seconds"),
                count_at(rows[i], "step"));
        print_bytes_column(terminal->out, count_at(rows[i], "bytes"), "");
        for (int mark = 0; mark < (int)(BAR * real_at(rows[i], "bytes") / most); mark++)
            fputc('#', terminal->out);
        fputc('\n', terminal->out);
    }
    fputc('\n', terminal->out);
}

static void print_in_flight(const struct terminal *terminal, const json_t *process,
                            const json_t *call) {
    print_title(terminal, "op in flight", process);
    fprintf(terminal->out, "  %sop \"", terminal->bold);
    describe_text(terminal->out, text_at(call, "op") ? text_at(call, "op") : "?");
    fprintf(terminal->out, "\"%s, on thread %" PRIu64 "\n\n", terminal->plain,
            count_at(call, "thread"));
    print_stack(terminal, "called at", json_object_get(call, "call"), NULL);
    fputc('\n', terminal->out);
}

void print_process_sections(const struct terminal *terminal, const json_t *process,
                            bool with_ops_in_flight) {
    size_t index;
    json_t *call;
    json_array_foreach (json_object_get(process, "in_flight"), index, call)
        if (with_ops_in_flight && (index < ROWS_SHOWN / 2 || terminal->everything))
            print_in_flight(terminal, process, call);
    if (json_object_get(process, "peak"))
        print_peak(terminal, process, json_object_get(process, "peak"));
    if (json_object_get(process, "timeline"))
        print_timeline(terminal, process,
                       json_object_get(json_object_get(process, "timeline"), "samples"));
    if (json_object_get(process, "profile"))
        print_profile(terminal, process, json_object_get(process, "profile"));
}
