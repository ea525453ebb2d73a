#include "workload.h"

#include "report/memory.h"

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

static volatile sig_atomic_t child, interruption;

/* A terminal signals the whole group itself. Either way, the report comes once the child ends. */
static void pass_on_signal(int number, siginfo_t *info, void *context) {
    (void)context;
    interruption = number;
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

static int remove_entry(const char *path, const struct stat *about, int type, struct FTW *place) {
    (void)about, (void)type;
    if (place->level)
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

void workload_begin(struct workload *workload, char **command, enum level level) {
    workload->command = command;
    workload->folder = choose_folder(&workload->is_temporary);
    setenv("FUNCTRACE_OUTPUT", workload->folder, true);
    if (!setting("FUNCTRACE"))
        setenv("FUNCTRACE", level_name(level), true);
    const char *relative = setting("FUNCTRACE_SUPPRESSIONS");
    char *suppressions = relative ? realpath(relative, NULL) : NULL;
    if (suppressions)
        setenv("FUNCTRACE_SUPPRESSIONS", suppressions, true);
    free(suppressions);
    catch_signals();
}

static void mark_run(struct run_mark *mark) {
    char text[32];
    if (getrandom(&mark->id, sizeof mark->id, 0) != sizeof mark->id)
        error(EXIT_TOOL_FAILED, errno, "cannot make up a number for this run");
    mark->id |= 1;
    mark->began = time(NULL) - 1; /* files are stamped by a coarser clock */
    snprintf(text, sizeof text, "%" PRIu64, mark->id);
    setenv(RUN_VARIABLE, text, true);
}

static void empty_folder(const struct workload *workload) {
    if (workload->is_temporary)
        nftw(workload->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

int workload_run(struct workload *workload, bool quietly) {
    char **command = workload->command;
    empty_folder(workload);
    mark_run(&workload->mark);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = STDIN_FILENO; quietly && fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    pid_t pid;
    int status, failure = posix_spawnp(&pid, command[0], &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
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
    if (!quietly)
        error(0, 0, "%s was ended by signal %d (%s)", command[0], WTERMSIG(status),
              strsignal(WTERMSIG(status)));
    return 128 + WTERMSIG(status);
}

int workload_interruption(void) {
    return interruption;
}

bool workload_open_traces(const struct workload *workload, struct traces *traces) {
    *traces = (struct traces){0};
    if (access(workload->folder, F_OK) == 0 &&
        traces_open(traces, workload->folder, &workload->mark) && traces->count)
        return true;
    if (access(workload->folder, W_OK) != 0 &&
        (errno != ENOENT || mkdir(workload->folder, 0777) != 0)) {
        error(0, errno, "no trace could be kept in %s", workload->folder);
        return false;
    }
    error(0, 0,
          "nothing was traced: %s used no functrace array, or the level is off, or %s cannot be "
          "written",
          workload->command[0], workload->folder);
    return false;
}

void workload_end(struct workload *workload) {
    empty_folder(workload);
    if (workload->is_temporary)
        rmdir(workload->folder);
    free(workload->folder);
}
