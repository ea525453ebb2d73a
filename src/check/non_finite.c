#include "check/non_finite.h"

#include "check/passes.h"
#include "check/patterns.h"
#include "formulas/convert.h"

void non_finite_begin(struct call *call) {
    for (const struct operand *at = call->operands; at < call->operands + call->operand_count; at++)
        if (contents_of(call, at)->is_read && holds_floats(at))
            contents_of(call, at)->before =
                pass_over(call, at, PASS_FIND_NON_FINITE, 0, 0) ? NOT_FINITE : ALL_FINITE;
}

/* An input that shares elements with a written operand was searched as part of it. */
static bool was_finite(const struct call *call, const struct operand *operand) {
    const struct contents *contents = contents_of(call, operand);
    if (operand->written)
        return !contents->is_read || contents->before == ALL_FINITE;
    for (const struct operand *other = call->operands; other < call->operands + call->operand_count;
         other++)
        if (other->written && other->first == operand->first)
            return holds_floats(other);
    /* A built-in op that picks from a table makes no value, and the table may be huge. */
    if (operand->use & FTR_HOOK_PARTIAL && call->keeps_no_pointers)
        return false;
    return is_finite_now(call, operand);
}

/* False also where it cannot be known. */
static bool inputs_were_finite(const struct call *call) {
    for (const struct operand *at = call->operands; at < call->operands + call->operand_count; at++)
        if (!at->layout || (holds_floats(at) && !was_finite(call, at)))
            return false;
    return true;
}

static struct tally find_offenders(const struct call *call, const struct operand *output) {
    ftr_dtype dtype = (ftr_dtype)output->layout->dtype;
    int64_t size = dtype_size(dtype);
    struct tally found = {0};
    struct runs runs;
    runs_begin(&runs, output->layout);
    for (int64_t offset; runs_next(&runs, &offset);) {
        for (int64_t at = offset; at < offset + runs.length; at += size) {
            double value = scalar_double(scalar_load(dtype, output->first + at));
            if (isnan(value) || (isinf(value) && !call->makes_infinities))
                tally_add(&found, at);
        }
    }
    return found;
}

static bool report(struct thread *thread, struct call *call, const struct operand *output) {
    struct tally found = find_offenders(call, output);
    if (!found.count)
        return false;
    struct finding finding;
    finding_begin_in(&finding, KIND_NON_FINITE, thread, call, output);
    finding_set_elements(&finding, output->layout, found);
    bool is_lowest = finding.element == element_at_offset(output->layout, found.lowest);
    const char *first = output->first + (is_lowest ? found.lowest : found.highest);
    memcpy(&finding.new_value, first, (size_t)element_size(output->layout));
    finding.knows |= KNOWS_NEW;
    finding_announce(thread, call, &finding);
    return true;
}

void non_finite_end(struct thread *thread, struct call *call) {
    struct call *outer = innermost_call(thread);
    for (const struct operand *at = call->operands; at < call->operands + call->operand_count;
         at++) {
        if (!at->written || !holds_floats(at) || is_finite_now(call, at))
            continue;
        if (outer)
            outer->inner_non_finite = true;
        if (call->inner_non_finite || !inputs_were_finite(call) || report(thread, call, at))
            return;
    }
}
