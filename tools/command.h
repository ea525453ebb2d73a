/* What the verbs of the functrace command share. */
#pragma once

#include "report/report.h"

#include <argp.h>

enum { EXIT_WRONG_CALL = 2 };

int verb_run(int argc, char **argv);
int verb_report(int argc, char **argv);
int verb_history(int argc, char **argv);
int verb_diff(int argc, char **argv);
int verb_export(int argc, char **argv);
int verb_bisect(int argc, char **argv);
int verb_replay(int argc, char **argv);
int verb_answer(int argc, char **argv);
int verb_ops(int argc, char **argv);
int verb_options(int argc, char **argv);

/* How a verb writes its result. */
struct output {
    const char *path; /* NULL for standard output */
    bool json, everything;
    const char *other_format; /* one more that the verb has, or NULL */
    bool is_other;
    bool has_html, html;
};

/* Parses --format and -o, and --all for the second; the input of both is a struct output. */
extern const struct argp output_argp, abridged_output_argp;

typedef void text_printer(FILE *out, const json_t *result, bool everything);

/* Takes over `result`. Returns 0, or says why not and returns EXIT_WRONG_CALL. */
int output_write(const struct output *output, json_t *result, text_printer *print);

/* A verb's words, after its options. */
struct arguments {
    struct output output;
    int wanted;
    char *words[2];
};

/* Ends the process with EXIT_WRONG_CALL unless there are exactly `arguments->wanted` words. */
void arguments_parse(int argc, char **argv, const char *usage, const char *help,
                     const struct argp *output_options, struct arguments *arguments);
/* Opens the traces at a path, and says why if there are none. */
bool open_some_traces(struct traces *traces, const char *path);
