/* Any bytes are refused, or give a report, a page and a history. */
#include "report/html.h"

#include <zstd.h>

static void read_trace(const uint8_t *bytes, size_t size) {
    static FILE *sink;
    if (!sink)
        sink = fopen("/dev/null", "we");
    char error[256];
    struct trace *trace = trace_parse(bytes, size, false, error, sizeof error);
    if (!trace)
        return;
    json_t *report =
        report_build(&(struct traces){.items = &trace, .count = 1},
                     &(struct report_request){.peak = true, .profile = true, .timeline = true});
    json_t *history = history_build(trace, 1, &(struct filter){0});
    report_print(sink, report, size & 1);
    suppressions_print(sink, report, false);
    if (history)
        history_print(sink, history, size & 1);
    json_t *page = html_build(&(struct traces){.items = &trace, .count = 1}, &(struct rules){0});
    html_print(sink, page, false);
    json_decref(page);
    json_decref(report);
    json_decref(history);
    trace_free(trace);
}

/* Mutation would never get past the decompressor, so short inputs are packed as events too. */
static void read_as_packed_events(const uint8_t *bytes, size_t size) {
    static struct {
        union {
            struct trace_header header;
            uint8_t page[TRACE_PAGE];
        };
        struct extent extent;
        uint8_t body[2 * TRACE_PAGE];
    } file = {.header = {.magic = TRACE_MAGIC, .version = TRACE_VERSION},
              .extent = {.kind = EXTENT_EVENTS | EXTENT_PACKED, .size = sizeof file - TRACE_PAGE}};
    ZSTD_compress(file.body, sizeof file.body, bytes, size, 1);
    read_trace((const uint8_t *)&file, sizeof file);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (size < TRACE_PAGE)
        read_as_packed_events(bytes, size);
    read_trace(bytes, size);
    return 0;
}
