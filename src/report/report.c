#include "report/report.h"

#include "report/phrase.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

void set_type_fields(json_t *object, const struct trace *trace, uint64_t layout_number,
                     uint64_t label) {
    const struct layout *layout = trace_entry(trace, layout_number, ENTRY_LAYOUT);
    if (layout) {
        json_t *shape = json_array();
        for (uint32_t axis = 0; axis < layout->rank; axis++)
            json_array_append_new(shape, json_integer(layout->sizes[axis]));
        set_field(object, "dtype", json_string(dtype_name((ftr_dtype)layout->dtype)));
        set_field(object, "shape", shape);
    }
    set_field(object, "label", json_text(trace_entry(trace, label, ENTRY_NAME)));
}

static void add_field(json_t *sum, const json_t *part, const char *key) {
    if (json_object_get(part, key))
        set_field(sum, key, json_count(count_at(sum, key) + count_at(part, key)));
}

/* Groups of live arrays are told apart by their stack alone, and their bytes add up. */
json_t *merge_into(json_t *group, json_t *item, uint32_t pid) {
    const char *kind = text_at(item, "kind");
    bool of_live_arrays = !kind || strcmp(kind, kind_name(KIND_LEAK)) == 0;
    json_t *identity = json_pack(
        "[O?O?O?O?O?O?O?O?O?]", json_object_get(item, "kind"), json_object_get(item, "severity"),
        of_live_arrays ? NULL : json_object_get(item, "op"), json_object_get(item, "operand"),
        json_object_get(item, "role"), json_object_get(item, "cause"),
        json_object_get(item, "other_op"), json_object_get(item, "compared"),
        json_object_get(item, "stacks"));
    char *key = checked(json_dumps(identity, JSON_COMPACT));
    json_t *kept = json_object_get(group, key);
    if (kept) {
        add_field(kept, item, "count");
        add_field(kept, item, "views");
        add_field(kept, item, "wrapped");
        if (of_live_arrays)
            add_field(kept, item, "bytes");
        json_decref(item);
    } else {
        set_field(item, "pids", json_array());
        json_object_set_new_nocheck(group, key, kept = item);
    }
    json_t *pids = json_object_get(kept, "pids");
    if (json_integer_value(json_array_get(pids, json_array_size(pids) - 1)) != pid)
        json_array_append_new(pids, json_integer(pid));
    json_decref(identity);
    free(key);
    return kept;
}

struct ranked {
    json_t *item;
    unsigned kind;
    uint64_t weight;
    size_t arrival;
};

static int compare_ranked(const void *left, const void *right) {
    const struct ranked *a = left, *b = right;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return a->arrival < b->arrival ? -1 : 1;
}

/* By kind; then leaks by size, and the rest in the order they came, causes before effects. */
static json_t *worst_first(json_t *group) {
    struct ranked *ranks = checked(calloc(json_object_size(group) + 1, sizeof *ranks));
    size_t count = 0;
    const char *key;
    json_t *item;
    json_object_foreach (group, key, item) {
        const char *name = text_at(item, "kind");
        unsigned kind = name ? (unsigned)kind_named(name, strlen(name)) : KIND_LEAK;
        ranks[count] =
            (struct ranked){item, kind, kind == KIND_LEAK ? count_at(item, "bytes") : 0, count};
        count++;
    }
    qsort(ranks, count, sizeof *ranks, compare_ranked);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append(list, ranks[i].item);
    free(ranks);
    json_decref(group);
    return list;
}

static json_t *describe_process(const struct trace *trace) {
    const struct trace_header *header = &trace->header;
    const struct thread_totals *totals = &trace->totals;
    const char *state = header->flags & TRACE_EXITED ? "exited"
                        : trace_is_running(trace)    ? "running"
                                                     : "stopped";
    return json_pack("{sI so ss ss sI so so so so so so}", "pid", (json_int_t)header->pid,
                     "command", json_text(header->command), "level", level_name(header->level),
                     "state", state, "steps", (json_int_t)header->step, "arrays_created",
                     json_count(totals->arrays_created), "ops_run", json_count(totals->ops_run),
                     "peak_bytes", json_count((uint64_t)totals->peak_bytes), "uploads",
                     json_count(totals->uploads), "downloads", json_count(totals->downloads),
                     "unguarded_inputs", json_count(totals->unguarded_inputs));
}

__attribute__((format(printf, 3, 4))) static void add_note(json_t *notes, const struct trace *trace,
                                                           const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_array_append_new(notes, json_sprintf("pid %" PRIu32 ": %s", trace->header.pid, text));
}

static void add_notes(json_t *notes, const struct trace *trace) {
    uint32_t flags = trace->header.flags;
    if (trace->damaged)
        add_note(notes, trace, "the trace is damaged or cut short; this is what could be read");
    if (flags & TRACE_WRITE_FAILED)
        add_note(notes, trace,
                 "the trace could not be written in full, so findings may be missing");
    if (flags & TRACE_TABLES_FULL)
        add_note(notes, trace,
                 "there were too many different stacks, names and shapes; later ones are unknown");
    if (trace->header.events_dropped && strcmp(trace->path ? trace->path : "-", "-") != 0)
        add_note(notes, trace,
                 "the oldest events were dropped at FUNCTRACE_TRACE_LIMIT; the findings are whole");
    if (flags & TRACE_NO_ARENA)
        add_note(notes, trace,
                 "there was no room for guarded memory (see ulimit -v and -f), so some arrays had "
                 "no red zones and no traps");
    if (trace->totals.unguarded_copies)
        add_note(notes, trace,
                 "times that a host copy was not guarded against stale pointers: %" PRIu64
                 " (it had no pages of its own, or too many were guarded at once)",
                 trace->totals.unguarded_copies);
    if (trace->totals.unguarded_inputs)
        add_note(notes, trace,
                 "op inputs that were not guarded: %" PRIu64
                 " (wrapped and device memory is compared at level full, and for built-in ops up "
                 "to 1 MiB)",
                 trace->totals.unguarded_inputs);
}

/* The objects are shared with `all`, so that counts add up across processes. */
static json_t *suppressions_of(const struct trace *trace, const struct rules *more, json_t *all) {
    json_t *own = json_object();
    for (size_t i = 0; i < trace->entry_count + (more ? more->count : 0); i++) {
        const struct rule *rule = i < trace->entry_count ? trace_entry(trace, i, ENTRY_RULE)
                                                         : more->items[i - trace->entry_count];
        if (rule && rule->kind < KIND_END)
            suppression_share(own, all, rule);
    }
    return own;
}

static json_t *values_of(json_t *object) {
    json_t *list = json_array(), *item;
    const char *key;
    json_object_foreach (object, key, item)
        json_array_append(list, item);
    json_decref(object);
    return list;
}

json_t *report_build(const struct traces *traces, const struct rules *more) {
    struct analysis analysis = {
        .symbols = symbols_open(), .findings = json_object(), .live = json_object()};
    json_t *processes = json_array(), *notes = json_array(), *suppressions = json_object();
    for (size_t i = 0; i < traces->count; i++) {
        analysis.trace = traces->items[i];
        analysis.process = describe_process(analysis.trace);
        if (analysis.trace->header.flags & TRACE_WRITE_FAILED)
            set_field(analysis.process, "partial", json_true());
        analysis.suppressions = suppressions_of(analysis.trace, more, suppressions);
        analyse_findings(&analysis);
        analyse_live_arrays(&analysis);
        json_decref(analysis.suppressions);
        add_notes(notes, analysis.trace);
        json_array_append_new(processes, analysis.process);
    }
    if (traces->unreadable)
        json_array_append_new(
            notes, json_sprintf("trace files that could not be read: %zu", traces->unreadable));
    symbols_add_notes(analysis.symbols, notes);
    symbols_close(analysis.symbols);
    return json_pack("{si so so so so so}", "version", 1, "processes", processes, "findings",
                     worst_first(analysis.findings), "live", worst_first(analysis.live),
                     "suppressions", values_of(suppressions), "notes", notes);
}

size_t report_count(const json_t *report, const char *field, const char *value) {
    size_t index, count = 0;
    json_t *finding;
    json_array_foreach (json_object_get(report, "findings"), index, finding)
        count += strcmp(text_at(finding, field), value) == 0;
    return count;
}
