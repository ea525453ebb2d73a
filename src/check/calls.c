#include "check/calls.h"

#include "trace/findings.h"
#include "trace/reporter.h"
#include "trace/reproducers.h"

#include <errno.h>

pthread_mutex_t trap_lock = PTHREAD_MUTEX_INITIALIZER;
_Atomic int open_traps;

void finding_set_call(struct finding *finding, const struct call *call) {
    if (!call)
        return;
    finding->site.op = call->op;
    finding->site.call = call->stack;
    finding->scope = call->scope;
}

void finding_begin_in(struct finding *finding, enum finding_kind kind, const struct thread *thread,
                      const struct call *call, const struct operand *operand) {
    finding_begin(finding, kind, thread, operand->record);
    finding_set_call(finding, call);
    finding->site.operand = operand->number;
}

ftr_status finding_conclude(struct thread *thread, struct call *call,
                            const struct finding *finding) {
    if (call && call->op == finding->site.op)
        reproducers_note(call->details, finding);
    reporter_after_finding(finding);
    if (call)
        call->kinds |= 1U << finding->site.kind;
    if (!finding_is_error(finding))
        return FTR_OK;
    if (call && call->status != FTR_OK && call != innermost_call(thread))
        return call->status;
    thread->verdict = finding_fail(finding);
    call_note_status(call, thread->verdict);
    return thread->verdict;
}

ftr_status finding_announce(struct thread *thread, struct call *call, struct finding *finding) {
    int saved_errno = errno;
    finding_raise(finding);
    ftr_status status = finding_conclude(thread, call, finding);
    errno = saved_errno;
    return status;
}
