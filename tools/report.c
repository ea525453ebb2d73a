#include "command.h"
#include "filter_flags.h"
#include "report/html.h"

#include <error.h>
enum { KEY_SUPPRESSIONS = 0x100, KEY_PEAK, KEY_PROFILE, KEY_TIMELINE };

static struct report_request request;

static error_t parse(int key, char *value, struct argp_state *state) {
    struct output *output = state->input;
    char reason[RULES_ERROR_SIZE];
    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = output;
        state->child_inputs[1] = &request.filter;
        output->other_format = "suppressions";
        output->has_html = true;
    } else if (key == KEY_PEAK || key == KEY_PROFILE || key == KEY_TIMELINE) {
        *(key == KEY_PEAK      ? &request.peak
          : key == KEY_PROFILE ? &request.profile
                               : &request.timeline) = true;
    } else if (key != KEY_SUPPRESSIONS) {
        return ARGP_ERR_UNKNOWN;
    } else if (!rules_read_suppressions(&request.suppressions, value, reason)) {
        error(EXIT_WRONG_CALL, 0, "%s: %s", value, reason);
    }
    return 0;
}

int verb_report(int argc, char **argv) {
    const struct argp parser = {
        .options =
            (const struct argp_option[]){
                {"peak", KEY_PEAK, NULL, 0, "Add what was live at each process's peak", 0},
                {"profile", KEY_PROFILE, NULL, 0, "Add the calls, time and bytes of each op", 0},
                {"timeline", KEY_TIMELINE, NULL, 0, "Add live bytes over time, by site", 0},
                {"suppressions", KEY_SUPPRESSIONS, "FILE", 0,
                 "Hide what FILE matches, as well as what the run hid", 0},
                {0}},
        .parser = parse,
        .children = (const struct argp_child[]){
            {.argp = &abridged_output_argp}, {.argp = &filter_argp}, {0}}};
    struct arguments arguments = {.wanted = 1};
    arguments_parse(argc, argv, "TRACE",
                    "Report on a trace file, or on a folder of them. With --format html, write a "
                    "web page that works offline; with --format suppressions, a file that would "
                    "hide each finding.\v"
                    "Example:\n"
                    "  FUNCTRACE=check FUNCTRACE_OUTPUT=traces ./train\n"
                    "  functrace report traces\n"
                    "  functrace report traces --format html -o report.html\n"
                    "  functrace report traces --format suppressions -o known.supp",
                    &parser, &arguments);
    const struct filter *filter = &request.filter;
    if (arguments.output.html &&
        (filter->has_steps || filter->scope || filter->op || filter->label || filter->place))
        error(EXIT_WRONG_CALL, 0, "the format html takes no filters; the page has its own search");
    struct traces traces;
    if (!open_some_traces(&traces, arguments.words[0]))
        return EXIT_WRONG_CALL;
    json_t *report = arguments.output.html ? html_build(&traces, &request.suppressions)
                                           : report_build(&traces, &request);
    traces_close(&traces);
    return output_write(&arguments.output, report,
                        arguments.output.html       ? html_print
                        : arguments.output.is_other ? suppressions_print
                                                    : report_print);
}
