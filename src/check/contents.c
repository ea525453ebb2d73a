#include "check/contents.h"

#include "check/fill.h"
#include "check/mutation.h"
#include "check/neighbours.h"
#include "check/non_finite.h"
#include "check/peers.h"
#include "check/unwritten.h"

#include <errno.h>

void contents_note_inner_write(struct thread *thread, const struct record *record, bool on_device) {
    for (int depth = 0; depth < call_depth(thread->calls); depth++) {
        const struct call *call = &thread->calls->calls[depth];
        if (!call->reads_data || is_on_device(call) == on_device)
            continue;
        for (int i = 0; i < call->operand_count; i++)
            call->contents[i].has_moved |= owner_of(call->operands[i].record) == owner_of(record);
    }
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
        if (at->layout && !(at->use & FTR_HOOK_FRESH) && check_is_thorough(KIND_OUT_OF_BOUNDS) &&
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

void contents_begin(struct thread *thread, struct call *call, const ftr_hook_op *op) {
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

bool contents_want_second_run(struct call *call) {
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
void contents_judge(struct thread *thread, struct call *call, bool kernel_succeeded) {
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
