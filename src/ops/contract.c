/* Refusing operands that an op's contract does not allow. */
#include "ops/execution.h"

ftr_status contract_refuse_dtype(const struct execution *run, int input, int first) {
    const ftr_op *op = run->call.op;
    const char *given = dtype_name(run->operands[input].dtype);
    if (input < 32 && op->index_inputs >> input & 1)
        return ftr_fail(FTR_BAD_DTYPE, "input %d is %s, but must hold integers", input, given);
    if (op->dtypes & FTR_DTYPE_BIT(run->operands[input].dtype))
        return ftr_fail(FTR_BAD_DTYPE, "input %d is %s but input %d is %s; cast one of them", first,
                        dtype_name(run->operands[first].dtype), input, given);
    ftr_fail(FTR_BAD_DTYPE, "input %d is %s, but must be one of:", input, given);
    for (ftr_dtype dtype = FTR_BOOL; dtype <= FTR_F64; dtype++)
        if (op->dtypes & FTR_DTYPE_BIT(dtype))
            ftr_fail(FTR_BAD_DTYPE, "%s %s", ftr_last_error(), dtype_name(dtype));
    return FTR_BAD_DTYPE;
}

static const char *role(const struct execution *run, int slot) {
    return slot < run->call.in_count ? "input" : "output";
}

static int number(const struct execution *run, int slot) {
    return slot < run->call.in_count ? slot : slot - run->call.in_count;
}

static bool same_elements(const ftr_operand *a, const ftr_operand *b) {
    if (a->data != b->data || a->dtype != b->dtype || a->count != b->count)
        return false;
    for (int from_end = a->rank > b->rank ? a->rank : b->rank; from_end > 0; from_end--)
        if (stride_from_end(a, from_end) != stride_from_end(b, from_end))
            return false;
    return true;
}

/* Two buffers can share memory only if one wraps it, and then only on the host. */
static bool locate(const struct execution *run, int i, int j, ftr_operand *a, ftr_operand *b) {
    const ftr_hook_entry *x = run->held[i].entry, *y = run->held[j].entry;
    uintptr_t x_start = 0, y_start = 0;
    if (x->owner != y->owner) {
        if (!((x->owner->flags | y->owner->flags) & FTR_HOOK_BORROWED))
            return false;
        x_start = (uintptr_t)__atomic_load_n(&x->owner->host, __ATOMIC_ACQUIRE);
        y_start = (uintptr_t)__atomic_load_n(&y->owner->host, __ATOMIC_ACQUIRE);
        if (!x_start || !y_start)
            return false;
    }
    *a = run->operands[i];
    *b = run->operands[j];
    a->data = (void *)(x_start + (uintptr_t)x->offset);
    b->data = (void *)(y_start + (uintptr_t)y->offset);
    return true;
}

static ftr_status refuse_overlap(struct execution *run, int slot, int other, bool may_be_same) {
    if (settings.wants_details)
        details_gather(run, false);
    ftr_hook_op op = {.name = run->name,
                      .stack = run->stack,
                      .inputs = run->call.in_count,
                      .outputs = run->call.out_count,
                      .operands = run->held,
                      .details = run->details};
    ftr_hook_op_overlaps(&op, slot, other);
    if (other < 0)
        return ftr_fail(FTR_OVERLAP, "%s %d holds some element twice, as a broadcast view does",
                        role(run, slot), number(run, slot));
    return ftr_fail(FTR_OVERLAP, "%s %d shares elements with %s %d%s", role(run, slot),
                    number(run, slot), role(run, other), number(run, other),
                    may_be_same ? " without being the very same view" : "");
}

static ftr_status check_written(struct execution *run, int slot) {
    const ftr_operand *written = &run->operands[slot];
    if (run->held[slot].entry->owner->flags & FTR_HOOK_CONSTANT)
        return ftr_fail(FTR_READ_ONLY, "%s %d is a constant, and cannot be written",
                        role(run, slot), number(run, slot));
    if (!written->dense && ftr_hook_overlap(written, NULL))
        return refuse_overlap(run, slot, -1, false);
    for (int other = 0; other < run->count; other++) {
        ftr_operand a, b;
        if (other == slot || run->slots[other] & SLOT_MADE || !locate(run, slot, other, &a, &b))
            continue;
        bool may_be_same = run->call.op->in_place && other < run->call.in_count &&
                           (slot >= run->call.in_count || !(run->slots[other] & SLOT_WRITTEN));
        bool judged_from_its_side = slot < run->call.in_count && other >= run->call.in_count;
        if (!judged_from_its_side && !(may_be_same && same_elements(&a, &b)) &&
            ftr_hook_overlap(&a, &b))
            return refuse_overlap(run, slot, other, may_be_same);
    }
    return FTR_OK;
}

ftr_status contract_check_layouts(struct execution *run) {
    for (int slot = 0; slot < run->count; slot++) {
        if (run->call.op->dense_only && !run->operands[slot].dense)
            return ftr_fail(FTR_BAD_SHAPE, "%s %d must be row-major with no gaps", role(run, slot),
                            number(run, slot));
        if (run->slots[slot] & SLOT_WRITTEN)
            TRY(check_written(run, slot));
    }
    return FTR_OK;
}
