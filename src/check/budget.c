#include "check/budget.h"

#include "check/calls.h"
#include "trace/findings.h"
#include "trace/options.h"
#include "trace/stack.h"
#include "trace/timeline.h"

enum { LARGEST_LISTED = 8 };

static _Atomic uint64_t allocations, held[2];

static uint64_t limit_of(bool on_device) {
    return on_device ? options.device_limit : options.host_limit;
}

static ftr_status refuse(struct thread *thread, const struct request *request, enum cause cause,
                         uint64_t limit) {
    struct finding finding;
    finding_begin(&finding, KIND_MEMORY_LIMIT, thread, NULL);
    finding.site.cause = cause;
    finding.site.op = request->op;
    finding.layout = request->layout;
    finding.bytes = request->bytes;
    finding.memory.limit = limit;
    finding.memory.in_use = held[request->on_device];
    if (check_is_on(KIND_MEMORY_LIMIT)) {
        finding.site.call = request->stack ? request->stack : CALLER_STACK();
        struct finding *first = finding_raise(&finding);
        if (first)
            first->memory.largest = timeline_list_largest(
                request->on_device ? RECORD_ON_DEVICE : FTR_HOOK_ALLOCATE, LARGEST_LISTED);
        finding_conclude(thread, NULL, &finding); /* a kernel may well do without the memory */
    }
    return finding_fail(&finding);
}

bool budget_take(struct thread *thread, const struct request *request) {
    if (options.fail_allocation && ++allocations == options.fail_allocation)
        return !refuse(thread, request, CAUSE_INJECTED, options.fail_allocation);
    uint64_t limit = limit_of(request->on_device), before = limit ? held[request->on_device] : 0;
    while (limit) {
        if (request->bytes > limit - before)
            return !refuse(thread, request,
                           request->on_device ? CAUSE_DEVICE_LIMIT : CAUSE_HOST_LIMIT, limit);
        if (atomic_compare_exchange_weak(&held[request->on_device], &before,
                                         before + request->bytes))
            break;
    }
    return true;
}

void budget_give(uint64_t bytes, bool on_device) {
    if (limit_of(on_device))
        held[on_device] -= bytes;
}

ftr_status budget_exhausted(struct thread *thread, const struct request *request) {
    return refuse(thread, request, request->on_device ? CAUSE_DEVICE_FULL : CAUSE_HOST_FULL, 0);
}
