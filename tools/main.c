#include "command.h"
#include "report/memory.h"

#include <errno.h>
#include <string.h>

const char *argp_program_version = "functrace " VERSION;

static const struct verb {
    const char *name, *summary;
    int (*run)(int argc, char **argv);
} verbs[] = {
    {"run", "Run a program, and report what its arrays went through", verb_run},
    {"report", "Report on a kept trace", verb_report},
    {"history", "Show one array's life", verb_history},
    {"diff", "Compare the live arrays of two runs or two steps", verb_diff},
    {"export", "Write a trace for Perfetto, a flame graph, SQLite or code scanning", verb_export},
    {"bisect", "Find the free that comes too early", verb_bisect},
    {"replay", "Run a saved op call again", verb_replay},
    {"ops", "List the built-in ops", verb_ops},
    {"options", "List the environment variables", verb_options},
};
enum { VERB_COUNT = sizeof verbs / sizeof *verbs };

static error_t parse(int key, char *word, struct argp_state *state) {
    if (key == ARGP_KEY_NO_ARGS)
        argp_state_help(state, stderr, ARGP_HELP_STD_HELP ^ ARGP_HELP_EXIT_OK ^ ARGP_HELP_EXIT_ERR);
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    for (int i = 0; i < VERB_COUNT; i++) {
        if (strcmp(word, verbs[i].name) != 0)
            continue;
        static char name[32];
        snprintf(name, sizeof name, "functrace %s", word);
        char **words = state->argv + state->next - 1;
        words[0] = name;
        exit(verbs[i].run(state->argc - state->next + 1, words));
    }
    argp_error(state, "there is no verb \"%s\"", word);
    return 0;
}

static void *allocate_or_end(size_t size) {
    return checked(malloc(size));
}

int main(int argc, char **argv) {
    program_invocation_name = argv[0] = "functrace";
    argp_err_exit_status = EXIT_WRONG_CALL;
    json_set_alloc_funcs(allocate_or_end, free);
    if (argc > 1 && strcmp(argv[1], ANSWER_VERB) == 0)
        return verb_answer(argc - 1, argv + 1);
    struct argp_option listed[VERB_COUNT + 2] = {{.doc = "Verbs:"}};
    for (int i = 0; i < VERB_COUNT; i++)
        listed[i + 1] = (struct argp_option){.name = verbs[i].name,
                                             .flags = OPTION_DOC | OPTION_NO_USAGE,
                                             .doc = verbs[i].summary,
                                             .group = i + 1};
    const struct argp parser = {
        .options = listed,
        .parser = parse,
        .args_doc = "VERB [ARGUMENT...]",
        .doc = "A sanitizer that understands arrays.\v`functrace VERB --help` explains each verb."};
    argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, NULL);
    return EXIT_WRONG_CALL;
}
