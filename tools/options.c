#include "command.h"
#include "report/phrase.h"

static void print_options(FILE *out, const json_t *options, bool everything) {
    (void)everything;
    size_t index;
    json_t *option;
    json_array_foreach (options, index, option) {
        fprintf(out, "%s (--%s)\n    %s\n    Takes %s", text_at(option, "variable"),
                text_at(option, "name"), text_at(option, "help"), text_at(option, "values"));
        if (*text_at(option, "default"))
            fprintf(out, "; the default is %s", text_at(option, "default"));
        fputs(".\n", out);
    }
}

int verb_options(int argc, char **argv) {
    struct arguments arguments = {.wanted = 0};
    arguments_parse(argc, argv, NULL,
                    "List the environment variables. Each is also a flag of `functrace run`, and a "
                    "name for ftr_option_set.",
                    &output_argp, &arguments);
    json_t *options = json_array();
    const ftr_option *option;
    for (int i = 0; (option = ftr_option_at(i)); i++)
        json_array_append_new(options,
                              json_pack("{ss ss ss ss ss}", "name", option->name, "variable",
                                        option->variable, "values", option->values, "default",
                                        option->preset, "help", option->help));
    return output_write(&arguments.output, options, print_options);
}
