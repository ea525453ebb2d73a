#include "report/pack.h"
#include "report/phrase.h"
#include "workload.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { KEY_JSON = 0x100, KEY_FIRST_OPTION, MAX_OPTIONS = 64 };

struct run {
    char **command;
    const char *json_path;
    bool everything;
};

static int key_of(int index) {
    return strcmp(ftr_option_at(index)->name, "output") == 0 ? 'o' : KEY_FIRST_OPTION + index;
}

/* The library checks the value; the workload gets it through the environment. */
static error_t parse(int key, char *value, struct argp_state *state) {
    struct run *run = state->input;
    for (int i = 0; ftr_option_at(i); i++) {
        if (key != key_of(i))
            continue;
        if (ftr_option_set(ftr_option_at(i)->name, value) != FTR_OK)
            error(EXIT_TOOL_FAILED, 0, "--%s", ftr_last_error());
        return setenv(ftr_option_at(i)->variable, value, true) == 0 ? 0 : errno;
    }
    if (key == KEY_JSON)
        run->json_path = value;
    else if (key == 'a')
        run->everything = true;
    else if (key == ARGP_KEY_ARGS)
        run->command = state->argv + state->next;
    else if (key == ARGP_KEY_NO_ARGS)
        argp_usage(state);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static void parse_arguments(int argc, char **argv, struct run *run) {
    static char help[MAX_OPTIONS][512];
    struct argp_option flags[MAX_OPTIONS + 3] = {
        {"json", KEY_JSON, "FILE", 0, "Write the report to FILE as JSON too.", 1},
        {"all", 'a', NULL, 0, "Leave nothing out of the text report.", 1}};
    const ftr_option *option;
    for (int i = 0; i < MAX_OPTIONS && (option = ftr_option_at(i)); i++) {
        snprintf(help[i], sizeof help[i], "%s Takes %s.", option->help, option->values);
        flags[i + 2] = (struct argp_option){option->name, key_of(i), "VALUE", 0, help[i], i + 2};
    }
    const struct argp parser = {
        .options = flags,
        .parser = parse,
        .args_doc = "-- COMMAND...",
        .doc = "Run a command, and report on all its processes to standard error. The level is "
               "full unless --level or FUNCTRACE says otherwise.\v"
               "The exit status is the command's if that is not 0, else 23 if there is an error "
               "finding, else 0; or 125 if functrace failed or nothing was traced.\n\n"
               "Example:\n"
               "  functrace run --level check -o traces -- ./train --epochs 3"};
    if (argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, run) != 0)
        exit(EXIT_TOOL_FAILED);
}

static bool is_partial(const struct traces *traces) {
    for (size_t i = 0; i < traces->count; i++)
        if (traces->items[i]->header.flags & TRACE_WRITE_FAILED)
            return true;
    return traces->unreadable > 0;
}

static int report_on_run(const struct run *run, const struct workload *workload) {
    struct traces traces;
    if (!workload_open_traces(workload, &traces))
        return EXIT_TOOL_FAILED;
    json_t *report = report_build(&traces, NULL);
    int status = report_count(report, "severity", "error") ? EXIT_FINDINGS
                 : is_partial(&traces)                     ? EXIT_TOOL_FAILED
                                                           : 0;
    signal(SIGPIPE, SIG_IGN); /* as with 2>&1 | head, which must not cost the JSON or the status */
    report_print(stderr, report, run->everything);
    if (!run->json_path)
        json_decref(report);
    else if (output_write(&(struct output){.path = run->json_path, .json = true}, report, NULL))
        status = EXIT_TOOL_FAILED;
    for (size_t i = 0; !workload->is_temporary && i < traces.count; i++)
        trace_pack(traces.items[i], traces.items[i]->path);
    traces_close(&traces);
    return status;
}

int verb_run(int argc, char **argv) {
    static char buffer[BUFSIZ];
    setvbuf(stderr, buffer, _IOLBF, sizeof buffer);
    struct run run = {0};
    parse_arguments(argc, argv, &run);
    /* Found out now, not after an hour's run; and no older report can pass for this one's. */
    if (run.json_path && close(open(run.json_path, O_WRONLY | O_CREAT | O_TRUNC, 0666)) != 0)
        error(EXIT_TOOL_FAILED, 0, "cannot write %s", run.json_path);

    struct workload workload;
    workload_begin(&workload, run.command, LEVEL_FULL);
    int status = workload_run(&workload, false);
    int verdict = status < 0 ? EXIT_TOOL_FAILED : report_on_run(&run, &workload);
    workload_end(&workload);
    return status > 0 ? status : verdict;
}
