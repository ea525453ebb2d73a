#include "check/lifetime.h"

#include "check/calls.h"
#include "trace/findings.h"
#include "trace/options.h"
#include "trace/stack.h"

#include <inttypes.h>

ftr_status lifetime_refuse(struct thread *thread, uint64_t id, enum finding_kind kind,
                           uint32_t op) {
    if (registry_classify(id) != ID_FREED)
        return ftr_fail(FTR_BAD_ID, "%" PRIu64 " is not an array's id", id);
    /* Once the slot is reused, the reader looks for the stacks among the events. */
    struct record record;
    struct finding finding;
    finding_begin(&finding, kind, thread, registry_copy(id, &record) ? &record : NULL);
    finding.array = id;
    finding.site.op = op;
    if (check_is_on(kind)) {
        finding.site.call = CALLER_STACK();
        finding_announce(thread, innermost_call(thread), &finding);
    }
    if (finding.hidden_by && kind == KIND_DOUBLE_FREE)
        return FTR_OK;
    return finding_fail(&finding); /* the call cannot be made, even if the finding is hidden */
}
