/* The tracer's own verb, which --help leaves out. The trace is its standard input.
 *
 *     answer match KIND STACK...   the journal number of the first rule that matches, or 0
 *     answer leaks                 how many leak findings no suppression hides
 *     answer pack PATH             compresses the trace, which is that file
 *     answer postmortem            waits, and reports if the process ends without doing so */
#include "command.h"
#include "report/pack.h"
#include "report/phrase.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* The tracer waits only for the parent here, so the traced program never has a child that it does
 * not know, nor a pipe that stays open. */
static void wait_for_the_process(void) {
    if (fork() != 0)
        _exit(0);
    closefrom(STDERR_FILENO + 1);
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    while (fcntl(STDIN_FILENO, F_SETLKW, &(struct flock){.l_type = F_RDLCK}) != 0 && errno == EINTR)
        continue;
}

static size_t first_matching_rule(const struct trace *trace, char **numbers) {
    struct symbols *symbols = symbols_open();
    json_t *frames = json_array();
    for (char **stack = numbers + 1; *stack; stack++) {
        json_t *more = symbols_stack(symbols, trace, strtoull(*stack, NULL, 10), false);
        json_array_extend(frames, more);
        json_decref(more);
    }
    size_t found = 0;
    for (size_t i = 0; i < trace->entry_count && !found; i++) {
        const struct rule *rule = trace_entry(trace, i, ENTRY_RULE);
        uint64_t first, last;
        bool is_range =
            rule && rule->kind == RULE_FREE_SITE && pattern_is_range(rule->pattern, &first, &last);
        if (rule && !is_range && rule->kind == strtoull(numbers[0], NULL, 10) &&
            frames_match(rule->pattern, frames))
            found = i;
    }
    json_decref(frames);
    symbols_close(symbols);
    return found;
}

int verb_answer(int argc, char **argv) {
    const char *question = argc > 1 ? argv[1] : "";
    bool is_postmortem = strcmp(question, "postmortem") == 0;
    if (is_postmortem)
        wait_for_the_process();
    struct traces traces;
    if (!open_some_traces(&traces, "-"))
        return EXIT_WRONG_CALL;
    json_t *report = NULL;
    if (strcmp(question, "match") == 0 && argc > 2)
        printf("%zu\n", first_matching_rule(traces.items[0], argv + 2));
    else if (strcmp(question, "pack") == 0 && argc > 2)
        trace_pack(traces.items[0], argv[2]);
    else if (!is_postmortem || !(traces.items[0]->header.flags & (TRACE_EXITED | TRACE_CRASHED)))
        report = report_build(&traces, NULL);
    traces_close(&traces);
    if (!is_postmortem && report)
        printf("%zu\n", report_count(report, "kind", kind_name(KIND_LEAK)));
    else if (json_array_size(json_object_get(report, "findings")))
        report_print(stdout, report, false);
    json_decref(report);
    return 0;
}
