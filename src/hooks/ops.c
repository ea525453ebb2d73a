/* The hooks around an op's kernel. */
#include "check/contents.h"
#include "check/inspect.h"
#include "check/peers.h"
#include "check/trap.h"
#include "check/unwritten.h"
#include "hooks/process.h"
#include "trace/events.h"
#include "trace/findings.h"
#include "trace/reproducers.h"
#include "trace/stack.h"

static uint64_t bytes_of_operands(const ftr_hook_op *op) {
    uint64_t bytes = 0;
    for (int i = 0; i < op->inputs + op->outputs; i++) {
        const ftr_hook_entry *entry = op->operands[i].entry;
        const struct layout *layout =
            entry == entry->owner && !(record_flags(record_of(entry)) & FTR_HOOK_BORROWED)
                ? NULL
                : journal_find(entry->layout);
        bytes += layout ? layout_bytes(layout) : entry->owner->bytes;
    }
    return bytes;
}

/* In the trace itself, for the report on a process that is killed. */
static void show_in_flight(const struct thread *thread, const struct call *call) {
    *in_flight_of(thread) =
        (struct in_flight){call ? call->op : 0, call ? call->stack : 0, thread->id};
}

static void record_operands(struct thread *thread, const ftr_hook_op *op, uint32_t stack) {
    uint64_t ticks = clock_ticks();
    EVENT_AT(thread, ticks, EVENT_OP_BEGIN, stack, op->name);
    for (int i = 0; i < op->inputs; i++)
        EVENT_AT(thread, ticks, EVENT_INPUT, stack, op->operands[i].entry->array.id, op->name,
                 (uint64_t)i);
    for (int i = 0; i < op->outputs; i++)
        EVENT_AT(thread, ticks, EVENT_OUTPUT, stack, op->operands[op->inputs + i].entry->array.id,
                 op->name, (uint64_t)i);
    if (UNLIKELY(op->details) && op->details->attributes)
        log_attributes(thread, op->name, op->details->attributes);
}

/* Only the checks read another thread's calls in earnest, so without them no fence is needed. */
static void set_depth(struct call_stack *calls, int depth) {
    if (options.inspect && !__libc_single_threaded)
        atomic_exchange(&calls->depth, depth);
    else
        atomic_store_explicit(&calls->depth, depth, memory_order_relaxed);
}

ftr_status ftr_hook_op_begin(const ftr_hook_op *op) {
    struct thread *thread = thread_enter();
    if (UNLIKELY(!thread))
        return FTR_OUT_OF_MEMORY;
    struct call_stack *calls = thread->calls;
    int depth = call_depth(calls);
    if (UNLIKELY(depth == FTR_HOOK_MAX_NESTING))
        return ftr_fail(FTR_TOO_LARGE, "ops may nest at most %d deep", FTR_HOOK_MAX_NESTING);
    traps_settle();

    struct call *call = &calls->calls[depth];
    call->op = op->name;
    call->stack = op->stack || !(options.events || options.inspect) ? op->stack : CALLER_STACK();
    call->scope = thread->scope;
    call->keeps_no_pointers = op->keeps_no_pointers;
    call->status = FTR_OK;
    call->kinds = 0;
    call->device = op->device;
    call->details = op->details;
    if ((options.inspect || peer_is_watching) && !inspect_take_operands(thread, call, op))
        return ftr_fail(FTR_OUT_OF_MEMORY, "no memory to watch an op's operands");
    thread->block->totals.ops_run++;
    if (options.events) {
        call->bytes = bytes_of_operands(op);
        record_operands(thread, op, call->stack);
    }
    show_in_flight(thread, call);
    set_depth(calls, depth + 1);
    if (options.inspect)
        inspect_before_kernel(thread, call, op);
    return FTR_OK;
}

void ftr_hook_op_read(int input, int64_t offset) {
    struct call *call = innermost_call(this_thread);
    if (call && call->reads_data && input >= 0 && input < call->input_count &&
        unwritten_at(call->operands[input].record, offset))
        tally_add(&call->contents[input].unwritten_reads, offset);
}

bool ftr_hook_op_again(void) {
    struct call *call = innermost_call(this_thread);
    return call && options.inspect && contents_want_second_run(call);
}

ftr_status ftr_hook_op_end(bool kernel_succeeded) {
    struct thread *thread = this_thread;
    struct call *call = thread ? innermost_call(thread) : NULL;
    if (UNLIKELY(!call))
        return ftr_fail(FTR_INVALID_ARGUMENT, "ftr_hook_op_end: no op has begun on this thread");
    set_depth(thread->calls, call_depth(thread->calls) - 1);
    if (options.inspect)
        inspect_after_kernel(thread, call, kernel_succeeded);
    else
        traps_settle();
    if (options.events)
        EVENT(thread, EVENT_OP_END, call->stack, call->op, call->bytes, is_on_device(call));
    show_in_flight(thread, innermost_call(thread));
    if (UNLIKELY(call->kinds || call->status != FTR_OK) && innermost_call(thread)) {
        call_note_status(innermost_call(thread), call->status);
        innermost_call(thread)->kinds |= call->kinds;
    }
    return call->status;
}

/* Two buffers overlap only on the host. */
static struct region region_in_memory(const ftr_hook_entry *entry, bool on_host) {
    struct region region = region_of(record_of(entry));
    region.offset += on_host ? (intptr_t)entry->owner->host : 0;
    return region;
}

void ftr_hook_op_overlaps(const ftr_hook_op *op, int written, int other) {
    struct thread *thread = thread_enter();
    if (!thread || !check_is_on(KIND_OVERLAP))
        return;
    const ftr_hook_entry *a = op->operands[written].entry,
                         *b = other < 0 ? a : op->operands[other].entry;
    struct finding finding;
    finding_begin(&finding, KIND_OVERLAP, thread, record_of(a));
    finding.site.op = op->name;
    finding.site.call = op->stack ? op->stack : CALLER_STACK();
    finding.site.operand = operand_number(op, written);
    finding.site.other_operand = operand_number(op, other);
    finding.element = first_shared_element(region_in_memory(a, a->owner != b->owner),
                                           region_in_memory(b, a->owner != b->owner));
    finding.knows |= other >= 0 && finding.element >= 0 ? KNOWS_ELEMENT : 0;
    finding_raise(&finding);
    reproducers_note(op->details, &finding);
    finding_conclude(thread, innermost_call(thread), &finding);
}
