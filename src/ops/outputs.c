/* The arrays that the executor makes for a call: outputs and temporaries. */
#include "array/residency.h"
#include "formulas/text.h"
#include "ops/execution.h"

ALWAYS_INLINE ftr_hook_entry *make_for_call(const struct execution *run, struct shape *shape) {
    return shape ? array_make(shape, run->call.device == FTR_CPU, 0, run->stack, run->name) : NULL;
}

ALWAYS_INLINE ftr_status make_output(struct execution *run, int slot, struct shape *shape) {
    ftr_hook_entry *entry = make_for_call(run, shape);
    if (UNLIKELY(!entry))
        return ftr_last_status();
    /* Only a user's kernel could free its own output. */
    run->slots[slot] = SLOT_MADE | SLOT_SHAPED | (run->op->built_in ? 0 : SLOT_PINNED);
    run->held[slot].use |= FTR_HOOK_FRESH;
    run->held[slot].entry = run->op->built_in ? entry : ftr_hook_try_pin(entry->array);
    describe_entry(&run->operands[slot], entry);
    return FTR_OK;
}

ftr_status ftr_call_output(const ftr_call *call, int index, ftr_dtype dtype, int rank,
                           const int64_t *sizes) {
    struct execution *run = execution_of(call);
    if (!call || index < 0 || index >= call->out_count ||
        run->slots[call->in_count + index] & SLOT_SHAPED)
        return ftr_fail(FTR_INVALID_ARGUMENT,
                        "ftr_call_output: output %d does not exist, or has its shape already",
                        index);
    int slot = call->in_count + index;
    if (!run->held[slot].entry)
        return make_output(run, slot, shape_get(run->local, dtype, rank, sizes, NULL));
    const ftr_operand *supplied = &run->operands[slot];
    if (!check_rank(rank, sizes))
        return FTR_BAD_SHAPE;
    if (supplied->dtype != dtype || supplied->rank != rank ||
        !same_sizes(rank, supplied->shape, sizes))
        return ftr_fail(supplied->dtype != dtype ? FTR_BAD_DTYPE : FTR_BAD_SHAPE,
                        "output %d is %s%s, but the result is %s%s", index,
                        dtype_name(supplied->dtype), SHAPE_TEXT(supplied->rank, supplied->shape),
                        dtype_is_valid(dtype) ? dtype_name(dtype) : "?", SHAPE_TEXT(rank, sizes));
    run->slots[slot] |= SLOT_SHAPED;
    return FTR_OK;
}

ftr_status call_output_like(const ftr_call *call, int index, int like) {
    struct execution *run = execution_of(call);
    const ftr_operand *model = &call->in[like];
    if (LIKELY(model->dense && !run->held[call->in_count + index].entry))
        return make_output(run, call->in_count + index,
                           shape_retain(run->local, shape_of(run->held[like].entry)));
    return ftr_call_output(call, index, model->dtype, model->rank, model->shape);
}

ftr_status ftr_call_temporary(const ftr_call *call, ftr_dtype dtype, int rank, const int64_t *sizes,
                              ftr_operand *temporary) {
    struct execution *run = execution_of(call);
    if (!call || !temporary || !run->in_kernel || run->local != this_local)
        return ftr_fail(FTR_INVALID_ARGUMENT,
                        "ftr_call_temporary: call it from a kernel, on the op's own thread");
    if (run->temporary_count == MAX_TEMPORARIES)
        return ftr_fail(FTR_TOO_LARGE, "a call may have at most %d temporaries", MAX_TEMPORARIES);
    ftr_hook_entry *entry = make_for_call(run, shape_get(run->local, dtype, rank, sizes, NULL));
    if (!entry)
        return ftr_last_status();
    run->temporaries[run->temporary_count++] = entry->array;
    describe_entry(temporary, entry);
    bool write_back;
    if (!entry->host)
        return device_acquire(entry, run->backend, true, run->name, &temporary->data, &write_back);
    temporary->data = run->op->built_in ? entry->host : ftr_hook_write(entry);
    return FTR_OK;
}
