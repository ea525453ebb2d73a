#include "check/inspect.h"

#include "check/fault.h"
#include "check/fill.h"
#include "check/mutation.h"
#include "check/neighbours.h"
#include "check/non_finite.h"
#include "check/peers.h"
#include "check/quarantine.h"
#include "check/race.h"
#include "check/shield.h"
#include "check/trap.h"
#include "check/unwritten.h"
#include "check/zones.h"
#include "trace/options.h"

#include <errno.h>
#include <stdlib.h>

static bool checks_neighbours(void) {
    return check_is_thorough(KIND_OUT_OF_BOUNDS);
}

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
        size_t distance = (size_t)((char *)op->operands[i].data - operand->first);
        if (operand->written != written)
            continue;
        if (is_on_device(call))
            add_history(owner_of(operand->record), HISTORY_SEEN_ON_DEVICE);
        else
            inspect_note_pointer(
                operand->record,
                distance
                    ? (int)(distance / mapping_distance(operand->record->entry.owner->bytes, 1))
                    : 0,
                written ? call->stack : 0);
    }
}

void inspect_note_inner_write(struct thread *thread, const struct record *record, bool on_device) {
    for (struct call *call = thread->calls->calls; call <= innermost_call(thread); call++)
        for (int i = 0;
             call->reads_data && is_on_device(call) != on_device && i < call->operand_count; i++)
            call->contents[i].has_moved |=
                call->operands[i].record->entry.owner == record->entry.owner;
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
    call->device = op->device;
    call->parallel = op->parallel;
    call->reads_data = (!is_on_device(call) || call->device.wait) &&
                       (checks_neighbours() || check_is_on(KIND_UNWRITTEN_OUTPUT) ||
                        check_is_on(KIND_NON_FINITE) || check_is_on(KIND_UNINITIALIZED_READ));
    call->has_inner_op = call->inner_non_finite = call->disturbed = false;
    if (call_depth(thread->calls))
        innermost_call(thread)->has_inner_op = true;
    for (int i = 0; call_depth(thread->calls) && i < call->operand_count; i++)
        if (call->operands[i].written)
            inspect_note_inner_write(thread, call->operands[i].record, is_on_device(call));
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

static bool is_also_read(const struct call *call, const struct operand *output) {
    if (output->use & (FTR_HOOK_UPDATED | FTR_HOOK_PARTIAL))
        return true;
    for (const struct operand *at = call->operands;
         !(output->use & FTR_HOOK_FRESH) && at < call->operands + call->operand_count; at++)
        if (at != output && operands_overlap(at, output))
            return true;
    return false;
}

static void prepare_data(struct thread *thread, struct call *call) {
    int saved_errno = errno;
    if (call->device.wait)
        call->device.wait();
    peers_look_away();
    for (const struct operand *at = call->operands; at < call->operands + call->operand_count;
         at++) {
        struct contents *contents = contents_of(call, at);
        contents->is_read = at->written && is_also_read(call, at);
        if (at->layout && !(at->use & FTR_HOOK_FRESH) && checks_neighbours() &&
            (at->written || has_history(owner_of(at->record), HISTORY_NEIGHBOURS)))
            neighbours_begin(call, at);
        const struct record *owner = owner_of(at->record);
        if (at->layout && at->written && !contents->is_read && !call->disturbed &&
            check_is_on(KIND_UNWRITTEN_OUTPUT))
            fill_begin(thread, call, at,
                       at->use & FTR_HOOK_FRESH ||
                           (has_history(owner, HISTORY_UNWRITTEN) && unwritten_is_blank(owner)));
    }
    if (check_is_on(KIND_NON_FINITE))
        non_finite_begin(call);
    peers_look_back();
    errno = saved_errno;
}

static bool has_unwritten(const struct operand *operand) {
    return has_history(owner_of(operand->record), HISTORY_UNWRITTEN);
}

/* Of this call and those around it. */
static unsigned kinds_so_far(const struct thread *thread, const struct call *call) {
    unsigned kinds = 0;
    for (const struct call *at = thread->calls->calls; at <= call; at++)
        kinds |= at->kinds;
    return kinds;
}

/* An op around this one may have been reported for the same elements. */
static bool may_read_unwritten(const struct thread *thread, const struct call *call) {
    if (call > thread->calls->calls &&
        kinds_so_far(thread, call - 1) >> KIND_UNINITIALIZED_READ & 1)
        return false;
    for (const struct operand *at = call->operands; at < call->operands + call->operand_count; at++)
        if (at->written && (!at->layout || at->layout->high > at->layout->low))
            return true;
    return !call->keeps_no_pointers;
}

static void check_inputs_are_written(struct thread *thread, struct call *call,
                                     const ftr_hook_op *op) {
    for (int i = 0; i < call->input_count; i++) {
        const struct operand *input = &call->operands[i];
        if (LIKELY(!has_unwritten(input)) || !may_read_unwritten(thread, call) ||
            (i && input->record == input[-1].record && input->use == input[-1].use))
            continue;
        if (!(input->use & FTR_HOOK_PARTIAL))
            unwritten_report(thread, call, input, unwritten_in(input->record));
        else if (call->reads_data)
            op->operands[i].use |= FTR_HOOK_TELL_READS;
    }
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
    for (int i = 0; call->reads_data && i < call->operand_count; i++)
        call->contents[i] = (struct contents){0};
    if (check_is_on(KIND_UNINITIALIZED_READ))
        check_inputs_are_written(thread, call, op);
    if (call->reads_data)
        prepare_data(thread, call);
    /* Already now, since the kernel may store to an output and then pass it to another op. */
    for (int i = 0; check_is_on(KIND_UNINITIALIZED_READ) && i < call->operand_count; i++)
        if (call->operands[i].written && has_unwritten(&call->operands[i]))
            unwritten_mark_written(call->operands[i].record);
}

bool inspect_wants_second_run(struct call *call) {
    if (!call->reads_data || !call->pure || call->kinds || call->status != FTR_OK || open_traps)
        return false;
    if (call->device.wait)
        call->device.wait();
    int saved_errno = errno;
    peers_look_away();
    bool wanted = fill_prepare_second_run(call);
    peers_look_back();
    errno = saved_errno;
    return wanted;
}

/* A kernel that ignores strides leaves elements unwritten too, which is the same fault. */
static void judge_data(struct thread *thread, struct call *call, bool kernel_succeeded) {
    int saved_errno = errno;
    bool is_sound = kernel_succeeded && !call->disturbed, has_moved = false;
    peers_look_away();
    for (const struct operand *at = call->operands; at < call->operands + call->operand_count;
         at++) {
        const struct contents *contents = contents_of(call, at);
        has_moved |= contents->has_moved;
        if (UNLIKELY(contents->unwritten_reads.count))
            unwritten_report(thread, call, at, contents->unwritten_reads);
        if (!at->written)
            continue;
        struct tally left = fill_end(call, at, is_sound);
        bool strayed =
            neighbours_end(thread, call, at, is_sound && left.count) || contents->is_strayed;
        if (UNLIKELY(left.count) && is_sound && !strayed &&
            !(call->has_inner_op && call->kinds >> KIND_UNWRITTEN_OUTPUT & 1))
            fill_report(thread, call, at, left);
    }
    if (is_sound && !has_moved && call->status == FTR_OK &&
        !(kinds_so_far(thread, call) & ~(1U << KIND_NON_FINITE)) && check_is_on(KIND_NON_FINITE))
        non_finite_end(thread, call);
    peers_look_back();
    errno = saved_errno;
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
        judge_data(thread, call, kernel_succeeded);
    race_end(call);
}

void inspect_everything(struct thread *thread, uint32_t stack) {
    traps_settle();
    if (check_is_on(KIND_OUT_OF_BOUNDS))
        zones_check_all(stack);
    quarantine_check_all(thread, stack);
}
