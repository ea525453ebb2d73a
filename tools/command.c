#include "command.h"

#include <errno.h>
#include <error.h>
#include <string.h>
#include <strings.h>

static error_t parse_output(int key, char *value, struct argp_state *state) {
    struct output *output = state->input;
    switch (key) {
    case 'f':
        output->json = strcasecmp(value, "json") == 0;
        output->is_other = output->other_format && strcasecmp(value, output->other_format) == 0;
        output->html = output->has_html && strcasecmp(value, "html") == 0;
        if (!output->json && !output->is_other && !output->html && strcasecmp(value, "text") != 0)
            argp_error(state, "the format \"%s\" is not text or json%s%s%s", value,
                       output->has_html ? ", nor html" : "", output->other_format ? ", nor " : "",
                       output->other_format ? output->other_format : "");
        return 0;
    case 'o':
        output->path = value;
        return 0;
    case 'a':
        output->everything = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option output_options[] = {
    {"all", 'a', NULL, 0, "Leave nothing out of the text, and show whole stacks", 0},
    {"format", 'f', "FORMAT", 0, "text (the default) or json", 0},
    {"output", 'o', "FILE", 0, "Write to FILE, not to standard output", 0},
    {0}};
const struct argp abridged_output_argp = {.options = output_options, .parser = parse_output};
const struct argp output_argp = {.options = output_options + 1, .parser = parse_output};

int output_write(const struct output *output, json_t *result, text_printer *print) {
    FILE *out = output->path ? fopen(output->path, "we") : stdout;
    if (out && output->json) {
        json_dumpf(result, out, JSON_INDENT(1) | JSON_REAL_PRECISION(12));
        fputc('\n', out);
    } else if (out) {
        print(out, result, output->everything);
    }
    bool failed = !out || ferror(out);
    failed |= out && (output->path ? fclose(out) : fflush(out)) != 0;
    if (failed)
        error(0, errno, "cannot write %s", output->path ? output->path : "the output");
    json_decref(result);
    return failed ? EXIT_WRONG_CALL : 0;
}

static error_t parse_word(int key, char *value, struct argp_state *state) {
    struct arguments *arguments = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &arguments->output;
    else if (key == ARGP_KEY_ARG && (int)state->arg_num < arguments->wanted)
        arguments->words[state->arg_num] = value;
    else if (key == ARGP_KEY_END && (int)state->arg_num < arguments->wanted)
        argp_usage(state);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

void arguments_parse(int argc, char **argv, const char *usage, const char *help,
                     const struct argp *options, struct arguments *arguments) {
    const struct argp_child children[] = {{.argp = options}, {0}};
    const struct argp parser = {
        .parser = parse_word, .args_doc = usage, .doc = help, .children = children};
    argp_parse(&parser, argc, argv, 0, NULL, arguments);
}

bool open_some_traces(struct traces *traces, const char *path) {
    if (!traces_open(traces, path, NULL))
        return false;
    if (!traces->count && !traces->unreadable)
        error(0, 0, "%s: there is no trace (*" TRACE_SUFFIX ") in this folder", path);
    return traces->count > 0;
}
