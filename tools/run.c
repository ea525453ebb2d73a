#include "command.h"
#include "report/phrase.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { KEY_JSON = 0x100, KEY_FIRST_OPTION, MAX_OPTIONS = 64 };

struct run {
    char **command;
    const char *json_path;
    bool everything;
};

static volatile sig_atomic_t child;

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

/* A terminal signals the whole group itself. Either way, the report comes once the child ends. */
static void pass_on_signal(int number, siginfo_t *info, void *context) {
    (void)context;
    if (child > 0 && info->si_code <= 0)
        kill(child, number);
}

static void catch_signals(void) {
    static const int passed_on[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
    struct sigaction action = {.sa_sigaction = pass_on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    for (size_t i = 0; i < sizeof passed_on / sizeof *passed_on; i++) {
        struct sigaction before;
        if (sigaction(passed_on[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(passed_on[i], &action, NULL);
    }
    signal(SIGCHLD, SIG_DFL);
}

/* The command's status as a shell gives it, or -1 if it could not be run. */
static int run_command(char **command) {
    catch_signals();
    pid_t pid;
    int status, failure = posix_spawnp(&pid, command[0], NULL, NULL, command, environ);
    if (failure) {
        error(0, failure, "cannot run %s", command[0]);
        return -1;
    }
    child = pid;
    pid_t ended = waitpid(pid, &status, 0);
    child = 0;
    if (ended < 0) {
        error(0, errno, "cannot wait for %s", command[0]);
        return -1;
    }
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    error(0, 0, "%s was ended by signal %d (%s)", command[0], WTERMSIG(status),
          strsignal(WTERMSIG(status)));
    return 128 + WTERMSIG(status);
}

static bool is_partial(const struct traces *traces) {
    for (size_t i = 0; i < traces->count; i++)
        if (traces->items[i]->header.flags & TRACE_WRITE_FAILED)
            return true;
    return traces->unreadable > 0;
}

static int report_on_run(const struct run *run, const char *folder, const struct run_mark *mark) {
    struct traces traces = {0};
    if (access(folder, F_OK) != 0 || !traces_open(&traces, folder, mark) || !traces.count) {
        error(0, 0,
              "nothing was traced: %s used no functrace array, or the level is off, or %s cannot "
              "be written",
              run->command[0], folder);
        return EXIT_TOOL_FAILED;
    }
    json_t *report = report_build(&traces);
    int status = report_has_errors(report) ? EXIT_FINDINGS
                 : is_partial(&traces)     ? EXIT_TOOL_FAILED
                                           : 0;
    traces_close(&traces);
    signal(SIGPIPE, SIG_IGN); /* as with 2>&1 | head, which must not cost the JSON or the status */
    report_print(stderr, report, run->everything);
    if (!run->json_path)
        json_decref(report);
    else if (output_write(&(struct output){.path = run->json_path, .json = true}, report, NULL))
        status = EXIT_TOOL_FAILED;
    return status;
}

static int remove_entry(const char *path, const struct stat *about, int type, struct FTW *place) {
    (void)about, (void)type, (void)place;
    remove(path);
    return 0;
}

static const char *setting(const char *variable) {
    const char *value = getenv(variable);
    return value && *value ? value : NULL;
}

/* Absolute, because the command may change directory before it starts another program. */
static char *choose_folder(bool *temporary) {
    const char *given = setting("FUNCTRACE_OUTPUT");
    *temporary = !given;
    if (!given)
        given = setting("TMPDIR") ? setting("TMPDIR") : P_tmpdir;
    char *here = *given == '/' ? NULL : realpath(".", NULL), *folder;
    if (asprintf(&folder, "%s%s%s%s", here ? here : "", here ? "/" : "", given,
                 *temporary ? "/functrace-XXXXXX" : "") < 0)
        checked(NULL);
    free(here);
    if (*temporary && !mkdtemp(folder))
        error(EXIT_TOOL_FAILED, errno, "cannot make a folder for traces in %s", given);
    return folder;
}

int verb_run(int argc, char **argv) {
    static char buffer[BUFSIZ];
    setvbuf(stderr, buffer, _IOLBF, sizeof buffer);
    struct run run = {0};
    parse_arguments(argc, argv, &run);
    /* Found out now, not after an hour's run; and no older report can pass for this one's. */
    if (run.json_path && close(open(run.json_path, O_WRONLY | O_CREAT | O_TRUNC, 0666)) != 0)
        error(EXIT_TOOL_FAILED, 0, "cannot write %s", run.json_path);

    bool temporary;
    char *folder = choose_folder(&temporary), id_text[32];
    uint64_t id = 0;
    if (getrandom(&id, sizeof id, 0) != sizeof id)
        error(EXIT_TOOL_FAILED, errno, "cannot make up a number for this run");
    id |= 1;
    snprintf(id_text, sizeof id_text, "%" PRIu64, id);
    setenv(RUN_VARIABLE, id_text, true);
    setenv("FUNCTRACE_OUTPUT", folder, true);
    if (!setting("FUNCTRACE"))
        setenv("FUNCTRACE", level_name(LEVEL_FULL), true);

    struct run_mark mark = {id, time(NULL) - 1}; /* files are stamped by a coarser clock */
    int status = run_command(run.command);
    int verdict = status < 0 ? EXIT_TOOL_FAILED : report_on_run(&run, folder, &mark);
    if (temporary)
        nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    free(folder);
    return status > 0 ? status : verdict;
}
