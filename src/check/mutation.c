#include "check/mutation.h"

#include "check/arena.h"
#include "check/shield.h"
#include "trace/events.h"
#include "trace/findings.h"
#include "trace/journal.h"

#include <stdlib.h>

/* Two buffers can share memory only if one wraps it. */
static bool views_overlap(const struct record *a, const char *a_first, const struct record *b,
                          const char *b_first) {
    if (a->entry.owner != b->entry.owner &&
        !((record_flags(owner_of(a)) | record_flags(owner_of(b))) & FTR_HOOK_BORROWED))
        return false;
    return regions_overlap((struct region){journal_find(a->entry.layout), (intptr_t)a_first},
                           (struct region){journal_find(b->entry.layout), (intptr_t)b_first});
}

bool operands_overlap(const struct operand *a, const struct operand *b) {
    return (a->record == b->record) || views_overlap(a->record, a->first, b->record, b->first);
}

/* Such an input keeps its writable address: with two addresses for one element, memmove and a
 * compiler's alias checks would go wrong. */
static bool is_also_written(const struct call *call, const struct operand *input,
                            int first_written) {
    for (const struct operand *at = call->operands + first_written;
         at < call->operands + call->operand_count; at++)
        if (at->written && !(at->use & FTR_HOOK_FRESH) && operands_overlap(input, at))
            return true;
    return false;
}

static bool share_a_page(const ftr_hook_entry *a, const ftr_hook_entry *b) {
    uintptr_t a_start = (uintptr_t)a->host, b_start = (uintptr_t)b->host;
    return a_start / PAGE_BYTES <= (b_start + b->bytes - 1) / PAGE_BYTES &&
           b_start / PAGE_BYTES <= (a_start + a->bytes - 1) / PAGE_BYTES;
}

/* An input for which no alias is left is compared instead, once a neighbour traps. */
static size_t choose_alias(const struct call *call, const struct watched *input, unsigned first) {
    enum { NEIGHBOURS = 16 };
    const ftr_hook_entry *owner = input->record->entry.owner;
    size_t stride = mapping_distance(owner->bytes, 1);
    if (call->keeps_no_pointers)
        return stride; /* a second alias costs cache misses, and these kernels are not suspects */
    unsigned taken = 0;
    for (int i = call->count - 1; i >= 0 && i >= call->count - NEIGHBOURS; i--) {
        const struct watched *other = &call->inputs[i];
        if (other->record == input->record)
            return other->alias_distance;
        if (other->alias_distance && share_a_page(owner, other->record->entry.owner))
            taken |= 1U << (other->alias_distance / stride - 1);
    }
    taken |= taken << ALIAS_COUNT;
    int alias = (int)first + __builtin_ctz(~taken >> first);
    return mapping_distance(owner->bytes, 1 + alias % ALIAS_COUNT);
}

/* False if a store to the input could go unseen. */
static bool watch(const struct thread *thread, const struct call *call, struct watched *input) {
    const struct record *owner = owner_of(input->record);
    input->history = atomic_load_explicit(&owner->history, memory_order_relaxed);
    if (record_flags(owner) & RECORD_IN_ARENA && !input->elements.device.read)
        input->alias_distance = choose_alias(call, input, thread->calls->first_alias);
    bool may_bypass_alias = input->history & HISTORY_EXPOSED && !call->keeps_no_pointers;
    /* Other threads may rightly write the part of a partial input that the op does not read. */
    bool is_shared =
        call->operands[input->operand].use & FTR_HOOK_PARTIAL && !__libc_single_threaded;
    /* A built-in op's large inputs are spared, or each gather would read a data set twice. */
    if (check_is_thorough(KIND_INPUT_MUTATED) && !is_shared &&
        (!input->alias_distance || may_bypass_alias) &&
        (!call->keeps_no_pointers || witness_is_exact(input->elements.layout)))
        input->witness = witness_take(&input->elements);
    return input->alias_distance || input->witness;
}

void mutation_watch_inputs(struct thread *thread, struct call *call) {
    int first_written = call->operand_count;
    for (int i = call->operand_count - 1; i >= 0; i--) {
        if (!call->operands[i].written || call->operands[i].use & FTR_HOOK_FRESH)
            continue;
        first_written = i;
        if (call_depth(thread->calls))
            mutation_note_write(thread, call->operands[i].record, call->stack);
    }
    for (int i = 0; i < call->input_count; i++) {
        const struct operand *operand = &call->operands[i];
        const struct layout *layout = operand->layout;
        if (operand->written || (layout && (layout->high == layout->low ||
                                            is_also_written(call, operand, first_written))))
            continue;
        struct watched *input = &call->inputs[call->count];
        *input = (struct watched){.record = operand->record,
                                  .operand = i,
                                  .elements = {layout, operand->first, call->device}};
        if (!layout || !watch(thread, call, input))
            thread->block->totals.unguarded_inputs++;
        call->count += layout != NULL;
    }
}

const struct elements *readable_elements(const struct watched *input) {
    if (UNLIKELY(has_history(owner_of(input->record), HISTORY_STALE)) &&
        !input->elements.device.read)
        shield_allow_loads(input->record->entry.owner->host);
    return &input->elements;
}

void mutation_note_write(struct thread *thread, const struct record *record, uint32_t stack) {
    struct call_stack *calls = thread->calls;
    for (int depth = 0; depth < call_depth(calls); depth++) {
        for (int i = 0; i < calls->calls[depth].count; i++) {
            struct watched *input = &calls->calls[depth].inputs[i];
            const ftr_hook_entry *entry = &input->record->entry;
            if (entry->owner != record->entry.owner || input->written_at ||
                !views_overlap(input->record, input->elements.first, record,
                               input->elements.first - entry->offset + record->entry.offset))
                continue;
            struct witness *witness = witness_take(readable_elements(input));
            pthread_mutex_lock(&trap_lock);
            input->written_at = stack;
            if (input->witness)
                free(witness);
            else
                input->witness = witness;
            pthread_mutex_unlock(&trap_lock);
        }
    }
}

void mutation_begin_finding(struct finding *finding, const struct thread *thread,
                            const struct call *call, const struct watched *input) {
    finding_begin_in(finding, KIND_INPUT_MUTATED, thread, call, &call->operands[input->operand]);
}

bool inputs_overlap(const struct watched *a, const struct watched *b) {
    return !a->elements.device.read == !b->elements.device.read &&
           views_overlap(a->record, a->elements.first, b->record, b->elements.first);
}

/* Every comparison of the buffer would now take a change as explained. That is wrong for other
 * views of it, and for an op that is as much a suspect as the one that is being reported. */
static void keep_others_watched(const struct thread *thread, const struct watched *input,
                                bool is_certain) {
    struct call_cursor at = {0};
    for (struct call *call; (call = next_call(&at));) {
        for (struct watched *other = call->inputs; other < call->inputs + call->count; other++) {
            bool overlaps = inputs_overlap(input, other);
            bool is_suspect = !is_certain && at.thread != thread && !call->keeps_no_pointers;
            other->shared |= overlaps && is_suspect;
            other->explained |= overlaps && !is_suspect;
            if (other->record->entry.owner == input->record->entry.owner)
                other->history += HISTORY_MUTATION;
        }
    }
}

struct finding *mutation_raise(struct thread *thread, struct finding *finding, struct record *owner,
                               const struct watched *input) {
    if (owner)
        owner->history += HISTORY_MUTATION;
    if (input)
        keep_others_watched(thread, input, finding->site.at != 0);
    if (options.events && thread->block && finding->array)
        EVENT(thread, EVENT_MUTATION, finding->site.at ? finding->site.at : finding->site.call,
              finding->array, finding->site.op);
    return finding_raise(finding);
}

/* A change that was reported meanwhile, by a trap or by another op, is not reported again. The
 * buffer's history covers the moments in which this call was not listed. */
static bool is_explained(const struct watched *input) {
    return input->trapped || input->explained ||
           (owner_of(input->record)->history ^ input->history) >= HISTORY_MUTATION;
}

static bool has_other_suspect(const struct thread *thread, const struct watched *input) {
    struct call_cursor at = {0};
    for (struct call *call; (call = next_call(&at));)
        for (int i = 0; at.thread != thread && !call->keeps_no_pointers && i < call->count; i++)
            if (inputs_overlap(input, &call->inputs[i]))
                return true;
    return false;
}

static bool repeats_earlier_input(const struct call *call, int index) {
    for (int i = 0; i < index; i++)
        if (call->inputs[i].record == call->inputs[index].record)
            return true;
    return false;
}

/* With the calls frozen. A built-in op leaves the finding to a user's op that has the input. */
static bool raise_change(struct thread *thread, struct call *call, struct watched *input,
                         struct finding *finding) {
    bool shared = !input->written_at && (input->shared || has_other_suspect(thread, input));
    if (is_explained(input) || (shared && call->keeps_no_pointers))
        return false;
    finding->knows |= shared ? KNOWS_OTHER_SUSPECT : 0;
    finding->site.at = input->written_at;
    finding->site.evidence = input->written_at             ? EVIDENCE_CALL
                             : input->elements.device.read ? EVIDENCE_DEVICE_COMPARED
                                                           : EVIDENCE_HOST_COMPARED;
    mutation_raise(thread, finding, owner_of(input->record), input);
    for (struct watched *later = input + 1; later < call->inputs + call->count; later++)
        if (later->record->entry.owner == input->record->entry.owner)
            later->history += HISTORY_MUTATION;
    return true;
}

static void compare(struct thread *thread, struct call *call, int index) {
    struct watched *input = &call->inputs[index];
    struct finding finding;
    mutation_begin_finding(&finding, thread, call, input);
    if (!witness_differs(input->witness, readable_elements(input), &finding) ||
        repeats_earlier_input(call, index))
        return;
    calls_freeze();
    bool raised = raise_change(thread, call, input, &finding);
    calls_thaw();
    if (raised)
        finding_conclude(thread, call, &finding);
}

void mutation_judge_inputs(struct thread *thread, struct call *call) {
    for (int i = 0; i < call->count; i++) {
        struct watched *input = &call->inputs[i];
        if (LIKELY(!input->witness))
            continue;
        if (!is_explained(input))
            compare(thread, call, i);
        free(input->witness);
    }
}
