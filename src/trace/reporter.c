#include "trace/reporter.h"

#include "trace/command.h"
#include "trace/file.h"
#include "trace/findings.h"
#include "trace/journal.h"
#include "trace/notice.h"
#include "trace/options.h"
#include "trace/stack.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Returns NULL, or why there is no report. */
static const char *run_report(int fd, const char *format) {
    return command_run(fd, (const char *[]){"report", "-", "--format", format, NULL});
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

bool reporter_has_leaks(void) {
    if (!visit_leaks(NULL, NULL, 0))
        return false;
    uint64_t unsuppressed = 1;
    if (options.suppressions.count)
        command_ask((const char *[]){ANSWER_VERB, "leaks", NULL}, &unsuppressed);
    return unsuppressed > 0;
}

static void print_stack(FILE *out, const char *title, uint32_t stack) {
    if (stack)
        fprintf(out, "  %s\n", title);
    stack_print_offsets(out, stack);
}

static void print_finding(const struct finding *finding, void *out) {
    if (finding->hidden_by)
        return;
    fprintf(out, "%s: %s (count %" PRIu64 "): ", finding->site.is_warning ? "warning" : "error",
            kind_name(finding->site.kind), finding->count);
    describe_finding(out, &journal_glossary, finding);
    fputc('\n', out);
    print_stack(out, "at", finding->site.at);
    print_stack(out, "called at", finding->site.call);
    print_stack(out, "earlier call at", finding->site.other);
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
            command_path(), reason);
    findings_visit(print_finding, out);
    uint64_t leaks =
        trace_header->flags & TRACE_EXITED ? visit_leaks(print_leak, out, LEAKS_SHOWN) : 0;
    fprintf(out, "functrace: errors: %" PRIu64 ", leaked arrays: %" PRIu64 "\n", findings_errors(),
            leaks);
    notice_end(&text, fd);
}

ftr_status reporter_write(int fd, const char *format) {
    int saved_errno = errno;
    file_calibrate();
    const char *failure = run_report(fd, format);
    errno = saved_errno;
    if (failure && strcmp(format, "text") != 0)
        return ftr_fail(FTR_IO_ERROR, "no report from %s: %s", command_path(), failure);
    if (failure)
        print_without_symbols(fd, failure);
    return FTR_OK;
}

/* A trace that is not kept would go with the process. So a command waits, detached, to report on
 * it unless the process does so itself. */
void reporter_leave_watcher(void) {
    static _Atomic pid_t watched;
    if (file_path() || trace_header->flags & TRACE_EXITED ||
        atomic_exchange(&watched, getpid()) == getpid())
        return;
    command_run(STDERR_FILENO, (const char *[]){ANSWER_VERB, "postmortem", NULL});
}

void reporter_before_signal(void) {
    if (atomic_fetch_or(&trace_header->flags, TRACE_CRASHED) & TRACE_CRASHED)
        return;
    if (!file_path() || trace_header->flags & TRACE_WRITE_FAILED || (options.halt && !options.run))
        reporter_write(STDERR_FILENO, "text");
    else if (!options.run)
        notice("the program crashed; to see why, run: functrace report %s", file_path());
}

void reporter_halt_if_asked(void) {
    if (!options.halt)
        return;
    reporter_before_signal();
    abort();
}

void reporter_after_finding(const struct finding *finding) {
    if (finding_is_error(finding))
        reporter_halt_if_asked();
    if (!finding->hidden_by)
        reporter_leave_watcher();
}
