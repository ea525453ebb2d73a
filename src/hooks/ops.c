/* The hooks around an op's kernel. */
#include "check/mutation.h"
#include "check/trap.h"
#include "hooks/process.h"
#include "trace/events.h"
#include "trace/stack.h"

static void record_operands(struct thread *thread, const ftr_hook_op *op, uint32_t stack) {
    uint64_t ticks = clock_ticks();
    EVENT_AT(thread, ticks, EVENT_OP_BEGIN, stack, op->name);
    for (int i = 0; i < op->inputs; i++)
        EVENT_AT(thread, ticks, EVENT_INPUT, stack, op->operands[i].entry->array.id, op->name,
                 (uint64_t)i);
    for (int i = 0; i < op->outputs; i++)
        EVENT_AT(thread, ticks, EVENT_OUTPUT, stack, op->operands[op->inputs + i].entry->array.id,
                 op->name, (uint64_t)i);
}

/* Only the fault handler reads another thread's calls, so without it no fence is needed. */
static void set_depth(struct call_stack *calls, int depth) {
    if (options.guard)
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
    call->stack = op->stack || !(options.events || options.guard) ? op->stack : CALLER_STACK();
    call->scope = thread->scope;
    call->keeps_no_pointers = op->keeps_no_pointers;
    call->status = FTR_OK;
    call->count = 0;
    if (options.guard && !mutation_watch_inputs(thread, call, op))
        return ftr_fail(FTR_OUT_OF_MEMORY, "no memory to watch an op's inputs");
    thread->block->totals.ops_run++;
    if (options.events)
        record_operands(thread, op, call->stack);
    set_depth(calls, depth + 1);
    if (UNLIKELY(open_traps))
        traps_cover(call);
    return FTR_OK;
}

ftr_status ftr_hook_op_end(void) {
    struct thread *thread = this_thread;
    struct call *call = thread ? innermost_call(thread) : NULL;
    if (UNLIKELY(!call))
        return ftr_fail(FTR_INVALID_ARGUMENT, "ftr_hook_op_end: no op has begun on this thread");
    set_depth(thread->calls, call_depth(thread->calls) - 1);
    if (UNLIKELY(open_traps))
        traps_close(call);
    if (call->count)
        mutation_judge_inputs(thread, call);
    if (options.events)
        EVENT(thread, EVENT_OP_END, call->stack, call->op);
    if (UNLIKELY(call->status != FTR_OK))
        call_note_status(innermost_call(thread), call->status);
    return call->status;
}
