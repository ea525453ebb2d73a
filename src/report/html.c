/* What goes into the page. Each part has its room, and together they stay under 10 MB. */
#include "report/html.h"

#include "report/html_arrays.h"
#include "report/phrase.h"

enum { FINDINGS_ROOM = 1500000, LIVE_ROOM = 500000, SMALL_ROOM = 100000 };
/* The processes share these. */
enum { ARRAYS_ROOM = 3600000, PEAK_ROOM = 800000, LIST_ROOM = 200000, MOST_SAMPLES = 5000 };
enum { MOST_PROCESSES = 32 };

static void fit(struct tables *tables, json_t *object, const char *key, size_t room) {
    size_t dropped = tables_fit(tables, json_object_get(object, key), room);
    if (!dropped)
        return;
    if (!json_object_get(object, "left_out"))
        set_field(object, "left_out", json_object());
    set_field(json_object_get(object, "left_out"), key, json_count(dropped));
}

/* Keeps the highest of each stretch, so that no peak is lost, and the first and the last. */
static void thin_samples(json_t *timeline, size_t most) {
    json_t *samples = json_object_get(timeline, "samples"), *sample, *highest = NULL;
    size_t count = json_array_size(samples), stretch = count / most + 1, index;
    json_t *kept = json_array();
    json_array_foreach (samples, index, sample) {
        if (!highest || count_at(sample, "bytes") > count_at(highest, "bytes"))
            highest = sample;
        if (index % stretch == 0 || index + 2 >= count) {
            json_array_append(kept, highest);
            highest = NULL;
        }
    }
    set_field(timeline, "samples_taken", json_count(count));
    set_field(timeline, "samples", kept);
}

static void fit_process(struct tables *tables, json_t *process, size_t sharers) {
    json_t *peak = json_object_get(process, "peak");
    json_t *timeline = json_object_get(process, "timeline");
    thin_samples(timeline, MOST_SAMPLES / sharers);
    fit(tables, timeline, "sites", LIST_ROOM * 2 / sharers);
    fit(tables, peak, "sites", PEAK_ROOM / sharers);
    fit(tables, peak, "scopes", SMALL_ROOM / sharers);
    fit(tables, peak, "idle", LIST_ROOM / sharers);
    fit(tables, process, "in_flight", SMALL_ROOM / sharers);
    fit(tables, process, "profile", LIST_ROOM / sharers);
}

/* Of equals, the earlier ones are taken. */
static bool has_a_top_peak(const json_t *processes, size_t own) {
    uint64_t peak = count_at(json_array_get(processes, own), "peak_bytes");
    size_t index, higher = 0;
    json_t *process;
    json_array_foreach (processes, index, process)
        higher += count_at(process, "peak_bytes") > peak ||
                  (count_at(process, "peak_bytes") == peak && index < own);
    return higher < MOST_PROCESSES;
}

json_t *html_build(const struct traces *traces, const struct rules *suppressions) {
    json_t *data = report_build(traces, &(struct report_request){.suppressions = *suppressions,
                                                                 .peak = true,
                                                                 .profile = true,
                                                                 .timeline = true});
    set_field(data, "errors", json_count(report_count(data, "severity", "error")));
    set_field(data, "warnings", json_count(report_count(data, "severity", "warning")));
    set_field(data, "process_count", json_count(traces->count));
    struct tables tables;
    tables_open(&tables);
    fit(&tables, data, "findings", FINDINGS_ROOM);
    fit(&tables, data, "live", LIVE_ROOM);
    fit(&tables, data, "notes", SMALL_ROOM);
    fit(&tables, data, "suppressions", SMALL_ROOM);

    json_t *processes = json_object_get(data, "processes"), *shown = json_array();
    size_t sharers = traces->count < MOST_PROCESSES ? traces->count : MOST_PROCESSES;
    struct analysis analysis = {.symbols = symbols_open()};
    for (size_t i = 0; i < traces->count; i++) {
        if (!has_a_top_peak(processes, i))
            continue;
        analysis.trace = traces->items[i];
        analysis.process = json_array_get(processes, i);
        fit_process(&tables, analysis.process, sharers);
        html_add_arrays(&analysis, json_object_get(data, "findings"), &tables,
                        ARRAYS_ROOM / sharers);
        json_array_append(shown, analysis.process);
    }
    symbols_close(analysis.symbols);
    set_field(data, "processes", shown);
    tables_close(&tables, data);
    return data;
}
