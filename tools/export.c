#include "report/export.h"
#include "command.h"
#include "report/export_draft.h"

#include <errno.h>
#include <error.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum { KEY_BYTES = 0x100 };

static const struct format {
    const char *name;
    void (*print)(const struct export_job *job, FILE *out);
    bool (*fill)(const struct export_job *job, const char *path); /* for one that is no stream */
} formats[] = {{"perfetto", export_perfetto, NULL},
               {"folded", export_folded, NULL},
               {"sqlite", NULL, export_sqlite},
               {"sarif", export_sarif, NULL}};

static const struct format *format;
static const struct weighing *weighing;

static error_t parse(int key, char *value, struct argp_state *state) {
    struct output *output = state->input;
    switch (key) {
    case 'f':
        format = NULL;
        for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
            format = strcasecmp(value, formats[i].name) == 0 ? &formats[i] : format;
        if (!format)
            argp_error(state, "the format \"%s\" is not perfetto, folded, sqlite or sarif", value);
        return 0;
    case 'o':
        output->path = value;
        return 0;
    case KEY_BYTES:
        if (!(weighing = weighing_named(value)))
            argp_error(state, "--bytes is allocated, live or peak, not \"%s\"", value);
        return 0;
    case ARGP_KEY_SUCCESS:
        if (!format)
            argp_error(state, "give a --format: perfetto, folded, sqlite or sarif");
        else if (!output->path || !*output->path)
            argp_error(state, "give the file to write, with -o");
        else if (weighing && format->print != export_folded)
            argp_error(state, "--bytes is for the format folded");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static bool is_one_of(const struct traces *traces, const struct stat *file) {
    struct stat about;
    for (size_t i = 0; i < traces->count; i++)
        if (stat(traces->items[i]->path, &about) == 0 && about.st_dev == file->st_dev &&
            about.st_ino == file->st_ino)
            return true;
    return false;
}

/* Closes `out`, which may be NULL. */
static bool print_to(const struct export_job *job, FILE *out) {
    if (!out)
        return false;
    format->print(job, out);
    bool failed = ferror(out);
    return fclose(out) == 0 && !failed;
}

static bool replace_file(const struct export_job *job, const char *path) {
    const char *draft = draft_begin(path);
    if (!draft)
        return false;
    if (format->print)
        return print_to(job, fopen(draft, "we")) && draft_publish();
    bool filled = format->fill(job, draft);
    errno = 0; /* it has said why */
    return filled && draft_publish();
}

static bool write_export(const struct export_job *job, const char *path) {
    struct stat about;
    bool is_output = strcmp(path, "-") == 0, exists = !is_output && stat(path, &about) == 0;
    bool is_stream = is_output || (exists && !S_ISREG(about.st_mode));
    if (exists && is_one_of(job->traces, &about))
        error(0, 0, "cannot write %s: it is the trace itself", path);
    else if (is_stream && !format->print)
        error(0, 0, "cannot write %s: a database must be a regular file", path);
    else if (is_stream ? print_to(job, is_output ? stdout : fopen(path, "we"))
                       : replace_file(job, path))
        return true;
    else
        error(0, errno, "cannot write %s", path);
    return false;
}

int verb_export(int argc, char **argv) {
    static const struct argp_option options[] = {
        {"format", 'f', "FORMAT", 0,
         "perfetto (a timeline), folded (stacks for a flame graph), sqlite (tables) or sarif "
         "(findings for code scanning)",
         0},
        {"output", 'o', "FILE", 0, "Write to FILE; - is standard output", 0},
        {"bytes", KEY_BYTES, "WHICH", 0,
         "What folded stacks count: all that was allocated (the default), what is live at the "
         "end, or what was at the peak",
         0},
        {0}};
    struct arguments arguments = {.wanted = 1};
    arguments_parse(argc, argv, "TRACE --format FORMAT -o FILE",
                    "Write a trace file, or a folder of them, in another tool's format.\v"
                    "Example:\n"
                    "  functrace run -o traces -- ./train\n"
                    "  functrace export traces --format perfetto -o train.json\n"
                    "  functrace export traces --format folded --bytes live -o live.folded",
                    &(struct argp){.options = options, .parser = parse}, &arguments);
    struct traces traces;
    if (!open_some_traces(&traces, arguments.words[0]))
        return EXIT_WRONG_CALL;
    struct export_job job = {.traces = &traces,
                             .report = report_build(&traces, NULL),
                             .symbols = symbols_open(),
                             .weighing = weighing ? weighing : weighing_named("allocated"),
                             .version = VERSION};
    bool written = write_export(&job, arguments.output.path);
    json_t *notes = json_object_get(job.report, "notes");
    for (size_t i = 0; written && i < json_array_size(notes); i++)
        fprintf(stderr, "functrace: note: %s\n", json_string_value(json_array_get(notes, i)));
    symbols_close(job.symbols);
    json_decref(job.report);
    traces_close(&traces);
    return written ? 0 : EXIT_WRONG_CALL;
}
