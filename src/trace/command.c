#include "trace/command.h"

#include "trace/file.h"

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static char command[PATH_MAX];

void command_locate(void) {
    Dl_info self;
    char library[PATH_MAX];
    if (dladdr(command, &self) && realpath(self.dli_fname, library))
        snprintf(command, sizeof command, "%s/" COMMAND_FROM_LIBRARY, dirname(library));
}

const char *command_path(void) {
    return command;
}

/* The command must not trace itself, nor load a tool that the workload runs under. */
static char **environment_for_command(void) {
    size_t count = 0, kept = 0;
    while (environ && environ[count])
        count++;
    char **result = calloc(count + 1, sizeof *result);
    for (size_t i = 0; result && i < count; i++)
        if (strncmp(environ[i], "FUNCTRACE", strlen("FUNCTRACE")) != 0 &&
            strncmp(environ[i], "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0)
            result[kept++] = environ[i];
    return result;
}

static const char *spawn_and_wait(int fd, const char *const *words) {
    int trace = file_descriptor();
    if (trace < 0 || trace_header->flags & TRACE_WRITE_FAILED)
        return "the trace could not be written";
    char *arguments[MAX_COMMAND_WORDS + 2] = {command};
    for (int i = 0; i < MAX_COMMAND_WORDS && words[i]; i++)
        arguments[i + 1] = (char *)words[i];
    char **environment = environment_for_command();
    posix_spawn_file_actions_t actions;
    if (!environment || posix_spawn_file_actions_init(&actions) != 0) {
        free(environment);
        return strerror(ENOMEM);
    }
    pid_t child;
    int error = posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO);
    if (!error && !(error = posix_spawn_file_actions_adddup2(&actions, trace, STDIN_FILENO)))
        error = posix_spawn(&child, command, &actions, NULL, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    free(environment);
    if (error)
        return strerror(error);
    int status = 0; /* stays 0 if the program ignores SIGCHLD or reaps the child first */
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status ? "it failed" : NULL;
}

/* The caller may hold locks, so the thread must not be cancelled in here. */
static const char *run(int fd, const char *const *words, uint64_t *answer) {
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (answer)
        fd = memfd_create("functrace-answer", MFD_CLOEXEC);
    const char *failure = spawn_and_wait(fd, words);
    char text[32] = "";
    if (answer && !failure && pread(fd, text, sizeof text - 1, 0) <= 0)
        failure = "it did not answer";
    if (answer && !failure)
        *answer = strtoull(text, NULL, 10);
    if (answer && fd >= 0)
        close(fd);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return failure;
}

const char *command_run(int fd, const char *const *words) {
    return run(fd, words, NULL);
}

bool command_ask(const char *const *words, uint64_t *answer) {
    return !run(-1, words, answer);
}
