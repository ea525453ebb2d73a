#include "check/inspect.h"

#include "check/contents.h"
#include "check/fault.h"
#include "check/mutation.h"
#include "check/quarantine.h"
#include "check/race.h"
#include "check/shield.h"
#include "check/trap.h"
#include "check/zones.h"
#include "trace/options.h"

#include <stdlib.h>

static bool checks_quarantine(const struct call *call) {
    return !call->keeps_no_pointers && check_is_thorough(KIND_USE_AFTER_FREE);
}

static bool make_room(struct call *call, int count) {
    if (LIKELY(count < call->capacity))
        return true;
    size_t each = sizeof *call->inputs + sizeof *call->operands + sizeof *call->contents;
    count += 4;
    struct watched *room = malloc((size_t)count * each);
    if (!room)
        return false;
    free(call->inputs);
    call->inputs = room;
    call->operands = (struct operand *)(room + count);
    call->contents = (struct contents *)(call->operands + count);
    call->capacity = count;
    return true;
}

void inspect_note_pointer(struct record *record, int mapping, uint32_t stack) {
    struct record *owner = owner_of(record);
    add_history(owner, HISTORY_EXPOSED << mapping);
    if (record != owner && !has_history(record, HISTORY_SEEN_IN_PART) &&
        !has_history(owner, HISTORY_SEEN_IN_PARTS) && !covers_its_buffer(record)) {
        record->history |= HISTORY_SEEN_IN_PART;
        if (atomic_fetch_or(&owner->history, HISTORY_SEEN_IN_PART) & HISTORY_SEEN_IN_PART)
            owner->history |= HISTORY_SEEN_IN_PARTS;
    }
    if (stack)
        atomic_store_explicit(&owner->written_at, stack, memory_order_relaxed);
}

static void note_pointers(const struct call *call, const ftr_hook_op *op, bool written) {
    for (int i = 0; i < call->operand_count && !call->keeps_no_pointers; i++) {
        const struct operand *operand = &call->operands[i];
        if (operand->written != written)
            continue;
        size_t distance = (size_t)((char *)op->operands[i].data - operand->first);
        size_t stride = mapping_distance(operand->record->entry.owner->bytes, 1);
        if (is_on_device(call))
            add_history(owner_of(operand->record), HISTORY_SEEN_ON_DEVICE);
        else
            inspect_note_pointer(operand->record, (int)(distance / stride),
                                 written ? call->stack : 0);
    }
}

bool inspect_take_operands(struct thread *thread, struct call *call, const ftr_hook_op *op) {
    if (!make_room(call, op->inputs + op->outputs))
        return false;
    call->count = 0;
    call->input_count = op->inputs;
    call->operand_count = op->inputs + op->outputs;
    for (int i = 0; i < call->operand_count; i++) {
        const ftr_hook_operand *given = &op->operands[i];
        call->operands[i] =
            (struct operand){.record = record_of(given->entry),
                             .layout = journal_find(given->entry->layout),
                             .first = given->data,
                             .number = operand_number(op, i),
                             .use = (uint16_t)given->use,
                             .written = i >= op->inputs || given->use & FTR_HOOK_UPDATED};
    }
    call->pure = op->pure;
    call->makes_infinities = op->makes_infinities;
    call->has_workers = op->has_workers;
    call->parallel = op->parallel;
    call->reads_data = contents_are_checked() && (!is_on_device(call) || call->device.wait);
    call->has_inner_op = call->inner_non_finite = call->disturbed = false;
    if (call_depth(thread->calls))
        innermost_call(thread)->has_inner_op = true;
    for (int i = 0; call_depth(thread->calls) && i < call->operand_count; i++)
        if (call->operands[i].written)
            contents_note_inner_write(thread, call->operands[i].record, is_on_device(call));
    for (int i = 0; check_is_thorough(KIND_USE_AFTER_FREE) && i < call->operand_count; i++)
        if (UNLIKELY(record_flags(owner_of(call->operands[i].record)) & RECORD_WRAPS_ARENA))
            quarantine_check_wrap(thread, call, &call->operands[i]);
    note_pointers(call, op, true);
    if (check_is_on(KIND_INPUT_MUTATED))
        mutation_watch_inputs(thread, call);
    for (const struct watched *input = call->inputs; input < call->inputs + call->count; input++)
        op->operands[input->operand].data = (char *)input->elements.first + input->alias_distance;
    note_pointers(call, op, false);
    return true;
}

void inspect_before_kernel(struct thread *thread, struct call *call, const ftr_hook_op *op) {
    if (UNLIKELY(open_traps))
        traps_cover(call);
    if (!call->keeps_no_pointers && options.guard)
        fault_keep_handler(thread);
    race_begin(thread, call);
    for (int i = 0; i < call->operand_count && !is_on_device(call); i++)
        if (UNLIKELY(has_history(owner_of(call->operands[i].record), HISTORY_STALE)))
            shield_allow_loads(block_of(&call->operands[i]));
    if (check_is_on(KIND_OUT_OF_BOUNDS))
        zones_check_before(thread, call);
    if (checks_quarantine(call))
        quarantine_check_recent(thread, call, false);
    if (contents_are_checked())
        contents_begin(thread, call, op);
}

void inspect_after_kernel(struct thread *thread, struct call *call, bool kernel_succeeded) {
    if (UNLIKELY(open_traps))
        traps_close(call);
    race_take_status(call);
    if (call->reads_data && call->device.wait)
        call->device.wait();
    if (call->count)
        mutation_judge_inputs(thread, call);
    if (check_is_on(KIND_OUT_OF_BOUNDS))
        zones_check_after(thread, call);
    if (checks_quarantine(call))
        quarantine_check_recent(thread, call, true);
    if (call->reads_data)
        contents_judge(thread, call, kernel_succeeded);
    race_end(call);
}

void inspect_everything(struct thread *thread, uint32_t stack) {
    traps_settle();
    if (check_is_on(KIND_OUT_OF_BOUNDS))
        zones_check_all(stack);
    quarantine_check_all(thread, stack);
}
