/* Any bytes are refused, or give a report and a history. */
#include "report/report.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static FILE *sink;
    if (!sink)
        sink = fopen("/dev/null", "we");
    char error[256];
    struct trace *trace = trace_parse(bytes, size, error, sizeof error);
    if (!trace)
        return 0;
    json_t *report =
        report_build(&(struct traces){.items = &trace, .count = 1},
                     &(struct report_request){.peak = true, .profile = true, .timeline = true});
    json_t *history = history_build(trace, 1);
    report_print(sink, report, size & 1);
    suppressions_print(sink, report, false);
    if (history)
        history_print(sink, history, size & 1);
    json_decref(report);
    json_decref(history);
    trace_free(trace);
    return 0;
}
