#include "command.h"
#include "filter_flags.h"

#include <ctype.h>
#include <errno.h>
#include <error.h>
#include <inttypes.h>
#include <stdlib.h>

static struct filter filter;

static error_t share_inputs(int key, __attribute__((unused)) char *value,
                            struct argp_state *state) {
    if (key != ARGP_KEY_INIT)
        return ARGP_ERR_UNKNOWN;
    state->child_inputs[0] = state->input;
    state->child_inputs[1] = &filter;
    return 0;
}

static bool parse_id(const char *text, uint64_t *pid, uint64_t *id) {
    char *end;
    errno = 0;
    *pid = 0;
    *id = strtoull(text, &end, 10);
    if (*end == ':' && isdigit((unsigned char)end[1])) {
        *pid = *id;
        *id = strtoull(end + 1, &end, 10);
    }
    return isdigit((unsigned char)*text) && !*end && !errno && *id;
}

static json_t *find_history(const struct traces *traces, uint64_t pid, uint64_t id) {
    json_t *found = NULL;
    for (size_t i = 0; i < traces->count; i++) {
        struct trace *trace = traces->items[i];
        json_t *history =
            !pid || trace->header.pid == pid ? history_build(trace, id, &filter) : NULL;
        if (history && found) {
            error(0, 0,
                  "several processes have an array %" PRIu64 "; name one, as in %" PRIu32
                  ":%" PRIu64 ", or give its file, %s",
                  id, trace->header.pid, id, trace->path);
            json_decref(history);
            json_decref(found);
            return NULL;
        }
        found = history ? history : found;
    }
    if (!found)
        error(0, 0, "the trace has no array %" PRIu64 "%s", id, pid ? " in that process" : "");
    return found;
}

int verb_history(int argc, char **argv) {
    const struct argp parser = {
        .parser = share_inputs,
        .children = (const struct argp_child[]){
            {.argp = &abridged_output_argp}, {.argp = &event_filter_argp}, {0}}};
    struct arguments arguments = {.wanted = 2};
    arguments_parse(argc, argv, "TRACE [PID:]ID",
                    "Show everything that happened to one array and its views, and the ops that "
                    "made it. Reports give the ids.\v"
                    "Example:\n"
                    "  functrace run -o traces -- ./train\n"
                    "  functrace history traces 17",
                    &parser, &arguments);
    uint64_t pid, id;
    if (!parse_id(arguments.words[1], &pid, &id)) {
        error(0, 0, "\"%s\" is not an array's id, such as 17 or 4121:17", arguments.words[1]);
        return EXIT_WRONG_CALL;
    }
    struct traces traces;
    if (!open_some_traces(&traces, arguments.words[0]))
        return EXIT_WRONG_CALL;
    json_t *history = find_history(&traces, pid, id);
    traces_close(&traces);
    return history ? output_write(&arguments.output, history, history_print) : EXIT_WRONG_CALL;
}
