#include "check/stale.h"

#include "check/shield.h"
#include "trace/findings.h"
#include "trace/stack.h"

void stale_forget(struct record *owner) {
    if (!has_history(owner, HISTORY_STALE))
        return;
    shield_remove(owner->entry.host);
    owner->history &= ~HISTORY_STALE;
}

/* After an op on part of the buffer, a pointer to another part may still be read. A fault
 * could let such a load through, but a system call would fail; so then only stores are stopped. */
void stale_note(struct thread *thread, struct record *record, ftr_hook_copies copies, uint32_t op) {
    struct record *owner = owner_of(record);
    bool written = copies == FTR_HOOK_DEVICE_CURRENT, whole = covers_its_buffer(record);
    bool other_part_is_seen =
        has_history(owner, has_history(record, HISTORY_SEEN_IN_PART) ? HISTORY_SEEN_IN_PARTS
                                                                     : HISTORY_SEEN_IN_PART);
    bool stops_loads = written && (whole || !other_part_is_seen);
    if (copies == FTR_HOOK_HOST_CURRENT)
        stale_forget(owner);
    if (copies == FTR_HOOK_HOST_CURRENT || !owner->entry.bytes ||
        !has_history(owner, stops_loads ? HISTORY_SEEN : HISTORY_EXPOSED))
        return;
    struct finding model;
    finding_begin(&model, KIND_STALE_COPY, thread, owner);
    model.site.cause = written ? CAUSE_DEVICE_WROTE : CAUSE_COPIED;
    model.site.other_op = op;
    model.site.other = CALLER_STACK();
    struct region region = region_of(record);
    bool in_arena = record_flags(owner) & RECORD_IN_ARENA;
    if (in_arena)
        add_history(owner, HISTORY_STALE);
    if (!in_arena ||
        !shield_put(thread, &(struct shield_order){owner, owner->entry.host, stops_loads,
                                                   whole ? NULL : &region, &model}))
        thread->block->totals.unguarded_copies++;
}
