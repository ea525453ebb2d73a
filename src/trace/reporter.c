#include "trace/reporter.h"

#include "trace/file.h"
#include "trace/findings.h"
#include "trace/journal.h"
#include "trace/notice.h"
#include "trace/options.h"
#include "trace/stack.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char command[PATH_MAX];

void reporter_locate(void) {
    Dl_info self;
    char library[PATH_MAX];
    if (dladdr(command, &self) && realpath(self.dli_fname, library))
        snprintf(command, sizeof command, "%s/" COMMAND_FROM_LIBRARY, dirname(library));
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

/* Returns NULL, or why there is no report. */
static const char *run_command(int fd, const char *format, const char *flag) {
    int trace = file_descriptor();
    if (trace < 0 || trace_header->flags & TRACE_WRITE_FAILED)
        return "the trace could not be written";
    char *arguments[] = {command, "report", "-", "--format", (char *)format, (char *)flag, NULL};
    char **environment = environment_for_command();
    posix_spawn_file_actions_t actions;
    if (!environment || posix_spawn_file_actions_init(&actions) != 0) {
        free(environment);
        return strerror(ENOMEM);
    }
    posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, trace, STDIN_FILENO);
    pid_t child;
    int error = posix_spawn(&child, command, &actions, NULL, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    free(environment);
    if (error)
        return strerror(error);
    int status = 0; /* stays 0 if the program ignores SIGCHLD or reaps the child first */
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status ? "it failed" : NULL;
}

static uint64_t visit_leaks(void (*visit)(FILE *out, const struct record *record), FILE *out,
                            uint64_t most_visited) {
    uint64_t count = 0;
    for (uint32_t slot = 1; check_is_on(KIND_LEAK) && slot < registry_slot_end(); slot++) {
        uint64_t state = registry_slot(slot)->state;
        struct record record;
        if (state & STATE_LIVE &&
            registry_copy(id_make(slot, state >> STATE_GENERATION_SHIFT), &record) &&
            flags_can_leak(record.entry.flags) && count++ < most_visited)
            visit(out, &record);
    }
    return count;
}

uint64_t reporter_count_leaks(void) {
    return visit_leaks(NULL, NULL, 0);
}

static void print_stack(FILE *out, const char *title, uint32_t stack) {
    if (stack)
        fprintf(out, "  %s\n", title);
    stack_print_offsets(out, stack);
}

static void print_finding(const struct finding *finding, void *out) {
    fprintf(out, "error: %s (count %" PRIu64 "): ", kind_name(finding->site.kind), finding->count);
    describe_finding(out, &journal_glossary, finding);
    fputc('\n', out);
    print_stack(out, "stored at", finding->site.at);
    print_stack(out, "called at", finding->site.call);
    print_stack(out, "freed at", finding->site.freed);
    print_stack(out, "made at", finding->site.created);
}

static void print_leak(FILE *out, const struct record *record) {
    fprintf(out, "error: leak: array %" PRIu64, record->entry.array.id);
    describe_type(out, &journal_glossary, record->entry.layout, record->label);
    fputc('\n', out);
    print_stack(out, "made at", record->created);
}

static void print_without_symbols(int fd, const char *reason) {
    enum { LEAKS_SHOWN = 10 };
    struct notice text;
    FILE *out = notice_begin(&text);
    if (!out)
        return;
    fprintf(out, "functrace: no report from %s (%s), so stacks are module offsets for addr2line\n",
            command, reason);
    findings_visit(print_finding, out);
    uint64_t leaks =
        trace_header->flags & TRACE_EXITED ? visit_leaks(print_leak, out, LEAKS_SHOWN) : 0;
    fprintf(out, "functrace: errors: %" PRIu64 ", leaked arrays: %" PRIu64 "\n", findings_raised(),
            leaks);
    notice_end(&text, fd);
}

ftr_status reporter_write(int fd, const char *format) {
    int saved_errno = errno;
    file_calibrate();
    const char *failure = run_command(fd, format, NULL);
    errno = saved_errno;
    if (failure && strcmp(format, "text") != 0)
        return ftr_fail(FTR_IO_ERROR, "no report from %s: %s", command, failure);
    if (failure)
        print_without_symbols(fd, failure);
    return FTR_OK;
}

/* A finding is often followed by a crash, and a trace that is not kept would go with the process.
 * So a command waits, detached, to report on it unless the process exits normally. */
static void leave_a_watcher(void) {
    static _Atomic pid_t watched;
    if (file_path() || trace_header->flags & TRACE_EXITED ||
        atomic_exchange(&watched, getpid()) == getpid())
        return;
    int saved_errno = errno;
    run_command(STDERR_FILENO, "text", "--" POSTMORTEM_FLAG);
    errno = saved_errno;
}

void reporter_after_finding(void) {
    if (!options.halt) {
        leave_a_watcher();
        return;
    }
    if (!options.run)
        reporter_write(STDERR_FILENO, "text");
    abort();
}
