#include "report/phrase.h"
#include "workload.h"

#include <dlfcn.h>
#include <errno.h>
#include <functrace/reproducer.h>
#include <string.h>
#include <strings.h>

enum { KEY_JSON = 0x100, KEY_HERE };

struct replay {
    const char *folder, *plugin, *json_path;
    bool everything, here;
    int path_count;
    const char *paths[FTR_MAX_OPERANDS]; /* for the outputs */
};

static error_t parse(int key, char *value, struct argp_state *state) {
    struct replay *replay = state->input;
    if (key == KEY_JSON)
        replay->json_path = value;
    else if (key == KEY_HERE)
        replay->here = true;
    else if (key == 'a')
        replay->everything = true;
    else if (key == 'o' && replay->path_count < FTR_MAX_OPERANDS)
        replay->paths[replay->path_count++] = value;
    else if (key == ARGP_KEY_ARG && state->arg_num < 2)
        *(state->arg_num ? &replay->plugin : &replay->folder) = value;
    else if (key == ARGP_KEY_NO_ARGS)
        argp_usage(state);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static void parse_arguments(int argc, char **argv, struct replay *replay) {
    static const struct argp_option flags[] = {
        {"output", 'o', "OUT.npy", 0, "Save the next output there, and do not print it.", 0},
        {"json", KEY_JSON, "FILE", 0, "Write the report to FILE as JSON too.", 0},
        {"all", 'a', NULL, 0, "Leave nothing out of the text report.", 0},
        {"here", KEY_HERE, NULL, 0, "Run the call in this process, for a debugger.", 0},
        {0}};
    const struct argp parser = {
        .options = flags,
        .parser = parse,
        .args_doc = "DIR [PLUGIN.so]",
        .doc = "Run an op call that --reproducers saved, print its outputs, and report to standard "
               "error. A plugin registers its ops when it is loaded. The level is full unless "
               "FUNCTRACE says otherwise.\v"
               "The exit status is 23 if there is an error finding, 2 for a bad folder or a call "
               "that fails, and else 0.\n\n"
               "Example:\n"
               "  functrace run --reproducers saved -- ./train\n"
               "  functrace replay saved/4121-1-scale ./my_ops.so"};
    argp_parse(&parser, argc, argv, 0, NULL, replay);
}

/* Messages quote the folder, which someone else may have written. */
static int refuse(const char *before, const char *text) {
    fprintf(stderr, "functrace: %s", before);
    describe_text(stderr, text);
    fputc('\n', stderr);
    return EXIT_WRONG_CALL;
}

/* By its path, since dlopen would look for a bare name among the system's libraries. */
static void load_plugin(const char *plugin) {
    char *path = realpath(plugin, NULL);
    if (!path)
        error(EXIT_WRONG_CALL, errno, "cannot load the plugin %s", plugin);
    if (!dlopen(path, RTLD_NOW))
        error(EXIT_WRONG_CALL, 0, "cannot load the plugin: %s", dlerror());
    free(path);
}

static bool comes_with_finding(ftr_status status) {
    return status >= FTR_INPUT_MUTATED && status <= FTR_NON_FINITE;
}

static int run_call(const struct replay *replay, ftr_reproducer *call) {
    if (replay->path_count > call->out_count)
        return refuse("-o is given more often than there are outputs of op ", call->op);
    if (ftr_device_use(call->device) != FTR_OK)
        return refuse("", ftr_last_error());
    ftr_status status =
        ftr_op_run(call->op, call->in, call->in_count, call->out, call->out_count, call->attrs);
    if (status == FTR_UNKNOWN_OP)
        return refuse(replay->plugin ? "the plugin does not register op "
                                     : "give the plugin that registers this op, which is not "
                                       "built in: ",
                      call->op);
    if ((status != FTR_OK && !comes_with_finding(status)) || ftr_device_sync() != FTR_OK)
        return refuse("the call failed: ", ftr_last_error());
    for (int i = 0; i < call->out_count && call->out[i].id; i++)
        if ((i < replay->path_count ? ftr_npy_save(replay->paths[i], call->out[i], NULL)
                                    : ftr_array_print(call->out[i], stdout)) != FTR_OK)
            return refuse("", ftr_last_error());
    return 0;
}

static int replay_here(const struct replay *replay, bool has_level) {
    if (!has_level)
        ftr_option_set("level", "full");
    ftr_option_set("reproducers", "");
    ftr_option_set("reproduce-call", "");
    if (replay->plugin)
        load_plugin(replay->plugin);
    ftr_reproducer *call = ftr_reproducer_load(replay->folder);
    int status = call ? run_call(replay, call) : refuse("", ftr_last_error());
    ftr_reproducer_free(call);
    return status;
}

/* A child that refused its folder has said why, and a report of no findings would mislead. */
static int report_on_child(const struct replay *replay, const struct workload *workload,
                           int status) {
    struct traces traces = {0};
    bool refused = status == EXIT_WRONG_CALL;
    if (refused ? !traces_open(&traces, workload->folder, &workload->mark)
                : !workload_open_traces(workload, &traces))
        return refused ? status : EXIT_TOOL_FAILED;
    json_t *report = report_build(&traces, NULL);
    traces_close(&traces);
    if (report_count(report, "severity", "error"))
        status = EXIT_FINDINGS;
    if (status != EXIT_WRONG_CALL)
        report_print(stderr, report, replay->everything);
    if (!replay->json_path)
        json_decref(report);
    else if (output_write(&(struct output){.path = replay->json_path, .json = true}, report, NULL))
        status = EXIT_WRONG_CALL;
    return status;
}

/* The call runs in a child, since it may crash. */
static int replay_in_child(const struct replay *replay, int argc, char **argv) {
    char **command = checked(calloc((size_t)argc + 3, sizeof *command));
    command[0] = checked(realpath("/proc/self/exe", NULL));
    command[1] = "replay";
    command[2] = "--here";
    for (int i = 1; i < argc; i++)
        command[i + 2] = argv[i];
    struct workload workload;
    workload_begin(&workload, command, LEVEL_FULL);
    int status = workload_run(&workload, false);
    status = status < 0 ? EXIT_TOOL_FAILED : report_on_child(replay, &workload, status);
    workload_end(&workload);
    free(command[0]);
    free((void *)command);
    return status;
}

int verb_replay(int argc, char **argv) {
    static struct replay replay;
    parse_arguments(argc, argv, &replay);
    const char *level = getenv("FUNCTRACE");
    if (replay.here || (level && strcasecmp(level, "off") == 0))
        return replay_here(&replay, level && *level);
    return replay_in_child(&replay, argc, argv);
}
