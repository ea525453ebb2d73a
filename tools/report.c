#include "command.h"

int verb_report(int argc, char **argv) {
    struct arguments arguments = {.wanted = 1};
    arguments_parse(argc, argv, "TRACE",
                    "Report on a trace file, or on a folder of them.\v"
                    "Example:\n"
                    "  FUNCTRACE=check FUNCTRACE_OUTPUT=traces ./train\n"
                    "  functrace report traces",
                    &abridged_output_argp, &arguments);
    struct traces traces;
    if (!open_some_traces(&traces, arguments.words[0]))
        return EXIT_WRONG_CALL;
    json_t *report = report_build(&traces);
    traces_close(&traces);
    return output_write(&arguments.output, report, report_print);
}
