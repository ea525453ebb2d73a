#include "check/race.h"

#include "trace/findings.h"
#include "trace/options.h"
#include "trace/stack.h"

#include <stdlib.h>

static uint32_t share_of(const struct operand *operand) {
    return operand->written ? USER_WRITES : USER_READS;
}

/* Returns the count before. As in the registry, one thread alone needs no locked instruction. */
static uint32_t add_users(struct record *owner, uint32_t change) {
    if (!__libc_single_threaded)
        return atomic_fetch_add(&owner->users, change);
    uint32_t before = atomic_load_explicit(&owner->users, memory_order_relaxed);
    atomic_store_explicit(&owner->users, before + change, memory_order_relaxed);
    return before;
}

static uint32_t own_share(const struct operand *from, const struct operand *end,
                          const struct record *owner) {
    uint32_t share = 0;
    for (; from < end; from++)
        share += from->counted && owner_of(from->record) == owner ? share_of(from) : 0;
    return share;
}

bool has_other_writers(const struct call *call, const struct record *owner) {
    return owner->users - own_share(call->operands, call->operands + call->operand_count, owner) >=
           USER_WRITES;
}

/* Which elements a partial input's op reads is not known. */
static bool is_vague(const struct operand *operand) {
    return !operand->written && operand->use & FTR_HOOK_PARTIAL;
}

/* A fresh output is known only to its kernel, so a thread that uses it is that kernel's worker. */
static bool conflicts(const struct call *call, const struct operand *operand,
                      const struct record *record, enum cause access) {
    if (access == CAUSE_FREE)
        return operand->record == record;
    return operand->record->entry.owner == record->entry.owner &&
           (operand->written || access == CAUSE_WRITE) && !is_vague(operand) &&
           !(operand->use & FTR_HOOK_FRESH) && !(call->has_workers && operand->written) &&
           regions_overlap(region_of(operand->record), region_of(record));
}

/* What changes in a call that has raced is no further finding. */
static void disturb(struct call *call, const struct record *record) {
    call->disturbed = true;
    for (int i = 0; i < call->count; i++)
        call->inputs[i].explained |= call->inputs[i].record->entry.owner == record->entry.owner;
}

static void raise_against(struct finding *finding, const struct record *record,
                          const struct thread *other_thread, const struct call *other,
                          const struct operand *operand) {
    finding->site.other = other->stack;
    finding->site.other_op = other->op;
    finding->site.other_operand = operand->number;
    finding->other_thread = other_thread->id;
    finding->knows |= operand->written ? KNOWS_OTHER_WRITES : 0;
    if (finding->site.cause != CAUSE_FREE &&
        (finding->element = first_shared_element(region_of(record), region_of(operand->record))) >=
            0)
        finding->knows |= KNOWS_ELEMENT;
    finding_raise(finding);
}

/* With the calls frozen. Raises the finding, once, and returns true if some call conflicts. */
static bool search(const struct thread *thread, const struct record *record,
                   struct finding *finding, bool may_raise) {
    bool found = false;
    struct call_cursor at = {0};
    for (struct call *other; (other = next_call(&at));) {
        for (int i = 0; at.thread != thread && i < other->operand_count; i++) {
            if (!conflicts(other, &other->operands[i], record, finding->site.cause))
                continue;
            if (!found && may_raise)
                raise_against(finding, record, at.thread, other, &other->operands[i]);
            found = true;
            if (finding->site.cause != CAUSE_FREE)
                disturb(other, record);
            if (may_raise && finding_is_error(finding) && !other->raced &&
                (other->raced = malloc(sizeof *finding)))
                finding_copy(other->raced, finding);
        }
    }
    return found;
}

ftr_status race_search(struct thread *thread, struct record *record, enum cause access,
                       uint32_t op) {
    struct finding finding;
    finding_begin(&finding, KIND_RACE, thread, record);
    finding.site.cause = access;
    finding.site.op = op;
    finding.site.call = CALLER_STACK();
    calls_freeze();
    bool found = search(thread, record, &finding, check_is_on(KIND_RACE));
    calls_thaw();
    return found && check_is_on(KIND_RACE)
               ? finding_conclude(thread, innermost_call(thread), &finding)
               : FTR_OK;
}

/* Two calls that begin together may each see the other; the first to search raises the finding. */
static void search_for_operand(struct thread *thread, struct call *call,
                               const struct operand *operand) {
    struct finding finding;
    finding_begin_in(&finding, KIND_RACE, thread, call, operand);
    finding.site.cause = operand->written ? CAUSE_WRITE : CAUSE_READ;
    calls_freeze();
    bool may_raise = check_is_on(KIND_RACE) && !call->disturbed;
    bool found = search(thread, operand->record, &finding, may_raise);
    if (found)
        disturb(call, operand->record);
    calls_thaw();
    if (found && may_raise)
        finding_conclude(thread, call, &finding);
}

void race_begin(struct thread *thread, struct call *call) {
    enum { LOOK_BACK = 16 };
    for (struct operand *at = call->operands; at < call->operands + call->operand_count; at++) {
        if (at->use & FTR_HOOK_FRESH && call->keeps_no_pointers)
            continue;
        struct record *owner = owner_of(at->record);
        uint32_t before = add_users(owner, share_of(at)),
                 least = at->written ? USER_READS : USER_WRITES;
        at->counted = true;
        if (UNLIKELY(before >= least) && !__libc_single_threaded && !is_vague(at) &&
            before - own_share(at - call->operands > LOOK_BACK ? at - LOOK_BACK : call->operands,
                               at, owner) >=
                least)
            search_for_operand(thread, call, at);
    }
}

void race_take_status(struct call *call) {
    if (LIKELY(!call->raced))
        return;
    if (call->status == FTR_OK)
        call->status = finding_fail(call->raced);
    free(call->raced);
    call->raced = NULL;
}

void race_end(struct call *call) {
    for (struct operand *at = call->operands; at < call->operands + call->operand_count; at++)
        if (at->counted)
            add_users(owner_of(at->record), -share_of(at));
}
