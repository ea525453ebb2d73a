#include "report/report.h"

#include "report/phrase.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

enum { ODD_RANKS_NOTED = 4 };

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

static void add_once(json_t *item, const char *key, json_int_t number) {
    json_t *list = json_object_get(item, key), *listed;
    if (!list)
        set_field(item, key, list = json_array());
    size_t index;
    json_array_foreach (list, index, listed)
        if (json_integer_value(listed) == number)
            return;
    json_array_append_new(list, json_integer(number));
}

/* Groups of live arrays are told apart by their stack alone, and their bytes add up. A finding
 * from samples states one process's figures, so it stands only for those of about that size. */
json_t *merge_into(json_t *group, json_t *item, const struct trace *trace) {
    const char *kind = text_at(item, "kind");
    bool of_live_arrays = !kind || kind_is_derived((unsigned)kind_named(kind, strlen(kind)));
    bool is_sampled = kind && of_live_arrays && kind_named(kind, strlen(kind)) != KIND_LEAK;
    json_t *identity = json_pack(
        "[iO?O?O?O?O?O?O?O?O?]", is_sampled ? __builtin_clzll(count_at(item, "bytes") | 1) : 0,
        json_object_get(item, "kind"), json_object_get(item, "severity"),
        of_live_arrays ? NULL : json_object_get(item, "op"), json_object_get(item, "operand"),
        json_object_get(item, "role"), json_object_get(item, "cause"),
        json_object_get(item, "other_op"), json_object_get(item, "compared"),
        json_object_get(item, "stacks"));
    char *key = checked(json_dumps(identity, JSON_COMPACT));
    json_t *kept = json_object_get(group, key);
    if (kept && is_sampled) {
        json_decref(item);
    } else if (kept) {
        add_field(kept, item, "count");
        add_field(kept, item, "views");
        add_field(kept, item, "wrapped");

        if (of_live_arrays)
            add_field(kept, item, "bytes");
        json_decref(item);
    } else {
        json_object_set_new_nocheck(group, key, kept = item);
    }
    add_once(kept, "pids", trace->header.pid);
    if (trace->header.rank >= 0)
        add_once(kept, "ranks", trace->header.rank);
    json_decref(identity);
    free(key);
    return kept;
}

struct ranked {
    json_t *item;
    unsigned kind;
    double weight;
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

/* Takes over the list. With `by_kind`, only the kinds that are of live arrays go by their key. */
static json_t *sorted(json_t *list, const char *key, bool by_kind) {
    struct ranked *ranks = checked(calloc(json_array_size(list) + 1, sizeof *ranks));
    size_t count;
    json_t *item, *result = json_array();
    json_array_foreach (list, count, item) {
        const char *name = by_kind ? text_at(item, "kind") : NULL;
        unsigned kind = name ? (unsigned)kind_named(name, strlen(name)) : KIND_LEAK;
        ranks[count] = (struct ranked){
            item, kind, kind_is_derived(kind) ? json_number_value(json_object_get(item, key)) : 0,
            count};
    }
    qsort(ranks, count, sizeof *ranks, compare_ranked);
    for (size_t i = 0; i < count; i++)
        json_array_append(result, ranks[i].item);
    free(ranks);
    json_decref(list);
    return result;
}

json_t *largest_first(json_t *list, const char *key) {
    return sorted(list, key, false);
}

/* By kind; then leaks by size, and the rest in the order they came, causes before effects. */
static json_t *worst_first(json_t *group) {
    return sorted(values_of(group), "bytes", true);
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
    for (size_t i = 0; i < trace->entry_count + more->count; i++) {
        const struct rule *rule = i < trace->entry_count ? trace_entry(trace, i, ENTRY_RULE)
                                                         : more->items[i - trace->entry_count];
        if (rule && rule->kind < KIND_END)
            suppression_share(own, all, rule);
    }
    return own;
}

json_t *values_of(json_t *object) {
    json_t *list = json_array(), *item;
    const char *key;
    json_object_foreach (object, key, item)
        json_array_append(list, item);
    json_decref(object);
    return list;
}

static void add_whereabouts(const struct analysis *analysis) {
    const struct trace *trace = analysis->trace;
    json_t *process = analysis->process, *calls = json_array();
    set_field(process, "host", json_text(trace->header.host));
    if (trace->header.rank >= 0)
        set_field(process, "rank", json_integer(trace->header.rank));
    if (trace->header.flags & TRACE_WRITE_FAILED)
        set_field(process, "partial", json_true());
    for (size_t i = 0; i < trace->in_flight_count && !(trace->header.flags & TRACE_EXITED); i++) {
        const struct in_flight *call = &trace->in_flight[i];
        json_array_append_new(
            calls,
            json_pack("{so* so so}", "op", json_text(trace_entry(trace, call->op, ENTRY_NAME)),
                      "thread", json_count(call->thread), "call",
                      symbols_stack(analysis->symbols, trace, call->stack, false)));
    }
    if (json_array_size(calls))
        json_object_set(process, "in_flight", calls);
    json_decref(calls);
}

static void analyse(const struct analysis *analysis, const struct report_request *request) {
    uint32_t checks = analysis->trace->header.checks;
    add_whereabouts(analysis);
    analyse_findings(analysis);
    analyse_live_arrays(analysis);
    if (checks >> KIND_GROWTH & 1)
        analyse_growth(analysis);
    if (checks >> KIND_PINNED_BUFFER & 1)
        analyse_pinned_buffers(analysis);
    if (request->peak)
        analyse_peak(analysis);
    if (request->timeline)
        analyse_timeline(analysis);
    if (request->profile)
        analyse_profile(analysis);
}

/* Ranks do like work, so one whose peak is twice the median is worth a look. */
static void note_odd_ranks(json_t *notes, const json_t *processes) {
    json_t *ranks = json_array(), *process;
    size_t index;
    json_array_foreach (processes, index, process)
        if (json_object_get(process, "rank"))
            json_array_append(ranks, process);
    ranks = largest_first(ranks, "peak_bytes");
    uint64_t median = count_at(json_array_get(ranks, json_array_size(ranks) / 2), "peak_bytes");
    json_array_foreach (ranks, index, process) {
        if (!median || count_at(process, "peak_bytes") / 2 < median || index == ODD_RANKS_NOTED)
            break;
        json_array_append_new(
            notes,
            json_sprintf("rank %" PRIu64 " differs: its peak is %.1f times that of the median rank",
                         count_at(process, "rank"),
                         (double)count_at(process, "peak_bytes") / (double)median));
    }
    json_decref(ranks);
}

json_t *report_build(const struct traces *traces, const struct report_request *request) {
    struct analysis analysis = {
        .symbols = symbols_open(), .findings = json_object(), .live = json_object()};
    static const struct report_request usual;
    request = request ? request : &usual;
    analysis.filter = &request->filter;
    json_t *processes = json_array(), *notes = json_array(), *suppressions = json_object();
    for (size_t i = 0; i < traces->count; i++) {
        analysis.trace = traces->items[i];
        analysis.process = describe_process(analysis.trace);
        analysis.suppressions =
            suppressions_of(analysis.trace, &request->suppressions, suppressions);
        analyse(&analysis, request);
        json_decref(analysis.suppressions);
        add_notes(notes, analysis.trace);
        json_array_append_new(processes, analysis.process);
    }
    if (traces->unreadable)
        json_array_append_new(
            notes, json_sprintf("trace files that could not be read: %zu", traces->unreadable));
    const struct filter *filter = analysis.filter;
    if (filter->has_steps || filter->scope || filter->op || filter->label || filter->place)
        json_array_append_new(notes, json_string("this shows only what the filters keep"));
    note_odd_ranks(notes, processes);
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
