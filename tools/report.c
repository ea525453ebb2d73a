#include "command.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* The tracer's own way to call this verb. It waits only for the parent here, so the traced
 * program never has a child that it does not know, nor a pipe that stays open. */
static void wait_for_the_process(void) {
    if (fork() != 0)
        _exit(0);
    closefrom(STDERR_FILENO + 1);
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    while (fcntl(STDIN_FILENO, F_SETLKW, &(struct flock){.l_type = F_RDLCK}) != 0 && errno == EINTR)
        continue;
}

int verb_report(int argc, char **argv) {
    bool postmortem = strcmp(argv[argc - 1], "--" POSTMORTEM_FLAG) == 0;
    struct arguments arguments = {.wanted = 1};
    arguments_parse(argc - postmortem, argv, "TRACE",
                    "Report on a trace file, or on a folder of them.\v"
                    "Example:\n"
                    "  FUNCTRACE=check FUNCTRACE_OUTPUT=traces ./train\n"
                    "  functrace report traces",
                    &abridged_output_argp, &arguments);
    if (postmortem)
        wait_for_the_process();
    struct traces traces;
    if (!open_some_traces(&traces, arguments.words[0]))
        return EXIT_WRONG_CALL;
    bool reported_itself = postmortem && traces.items[0]->header.flags & TRACE_EXITED;
    json_t *report = reported_itself ? NULL : report_build(&traces);
    traces_close(&traces);
    return report ? output_write(&arguments.output, report, report_print) : 0;
}
