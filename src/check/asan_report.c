#include "check/asan_report.h"

#include "check/locate.h"
#include "trace/command.h"
#include "trace/findings.h"
#include "trace/notice.h"
#include "trace/options.h"
#include "trace/stack.h"

#include <inttypes.h>
#include <unistd.h>

/* NOLINTBEGIN(*-reserved-identifier) */
extern void __asan_set_error_report_callback(void (*callback)(const char *report))
    __attribute__((weak));
extern void *__asan_get_report_address(void) __attribute__((weak));
extern void *__asan_get_report_pc(void) __attribute__((weak));
extern int __asan_get_report_access_type(void) __attribute__((weak));
extern size_t __asan_get_report_access_size(void) __attribute__((weak));
/* NOLINTEND(*-reserved-identifier) */

static void print_history(const struct finding *finding) {
    struct notice text;
    FILE *out = notice_begin(&text);
    if (out) {
        fputs("functrace: ", out);
        describe_finding(out, &journal_glossary, finding);
        fputs(". Its history:\n", out);
        notice_end(&text, STDERR_FILENO);
    }
    char id[24];
    snprintf(id, sizeof id, "%" PRIu64, finding->array);
    const char *failure = command_run(STDERR_FILENO, (const char *[]){"history", "-", id, NULL});
    if (failure)
        notice("no history from %s (%s)", command_path(), failure);
}

/* Only a bad load or store has an access size. */
static void add_to_report(const char *report) {
    (void)report;
    struct thread *thread = __asan_get_report_access_size() ? thread_get() : NULL;
    struct place place;
    if (!thread || !locate(thread, __asan_get_report_address(), &place) || !place.is_near)
        return;
    if (!place.is_freed && place.side == CAUSE_INSIDE && /* a wide access that begins inside */
        !locate(thread, place.start + place.owner.entry.bytes, &place))
        return;
    struct finding finding;
    finding_begin_at(&finding, thread, &place, KIND_OUT_OF_BOUNDS);
    finding.site.evidence = __asan_get_report_access_type() ? EVIDENCE_STORE : EVIDENCE_LOAD;
    finding.site.at = stack_outwards_of(CALLER_STACK(), (uintptr_t)__asan_get_report_pc());
    print_history(&finding);
    if (check_is_on(finding.site.kind))
        finding_announce(thread, innermost_call(thread), &finding);
}

void asan_report_start(void) {
    if (__asan_set_error_report_callback)
        __asan_set_error_report_callback(add_to_report);
}
