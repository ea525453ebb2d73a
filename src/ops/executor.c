/* The one path of every op call: validate, allocate, move data, call the hooks, dispatch. */
#include "array/residency.h"
#include "device/device.h"
#include "ops/execution.h"

#include <math.h>

enum { INLINE_OPERANDS = 8 };

ALWAYS_INLINE bool has_bit(uint32_t bits, int index) {
    return index < 32 && bits >> index & 1;
}

ALWAYS_INLINE uint32_t partial_if(uint32_t bits, int index) {
    return has_bit(bits, index) ? FTR_HOOK_PARTIAL : 0;
}

ALWAYS_INLINE bool pin(struct execution *run, int slot, ftr_array array, bool written,
                       uint32_t use) {
    ftr_hook_entry *entry = ftr_hook_pin(array, run->name);
    if (UNLIKELY(!entry))
        return false;
    run->held[slot] = (ftr_hook_operand){.entry = entry, .use = use};
    run->slots[slot] = SLOT_PINNED | (written ? SLOT_WRITTEN : 0);
    run->writes_given |= written;
    describe_entry(&run->operands[slot], entry);
    return true;
}

/* `run->count` grows as the slots are filled, so that clean-up knows how far this got. */
ALWAYS_INLINE ftr_status take_operands(struct execution *run, const ftr_array *in,
                                       const ftr_array *out) {
    const ftr_op *op = run->call.op;
    for (int i = 0, first = -1; i < run->call.in_count; i++) {
        bool updated = has_bit(op->updates, i);
        if (UNLIKELY(!pin(run, i, in[i], updated,
                          (updated ? FTR_HOOK_UPDATED : 0) | partial_if(op->partial_inputs, i))))
            return ftr_fail(ftr_last_status(), "input %d: %s", i, ftr_last_error());
        run->count++;
        ftr_dtype dtype = run->operands[i].dtype;
        bool is_index = has_bit(op->index_inputs, i);
        first = first < 0 && !is_index ? i : first;
        if (UNLIKELY(!((is_index ? FTR_INTEGERS : op->dtypes) & FTR_DTYPE_BIT(dtype)) ||
                     (!is_index && dtype != run->operands[first].dtype && !op->mixed_dtypes)))
            return contract_refuse_dtype(run, i, first);
    }
    for (int i = 0; i < run->call.out_count; i++) {
        int slot = run->count;
        if (!out[i].id) {
            run->held[slot] = (ftr_hook_operand){.use = partial_if(op->partial_outputs, i)};
            run->slots[slot] = 0;
            run->operands[slot] = (ftr_operand){.data = NULL};
        } else if (UNLIKELY(!pin(run, slot, out[i], true, partial_if(op->partial_outputs, i)))) {
            return ftr_fail(ftr_last_status(), "output %d: %s", i, ftr_last_error());
        }
        run->count++;
    }
    return FTR_OK;
}

ALWAYS_INLINE ftr_status shape_outputs(struct execution *run) {
    const ftr_call *call = &run->call;
    if (LIKELY(run->op->built_in))
        return call->op->shape_rule(call);
    if (call->op->shape_rule)
        TRY(call_user(run, call->op->shape_rule, "shape rule"));
    for (int i = 0; i < call->out_count; i++) {
        if (!call->op->shape_rule)
            TRY(call_output_like(call, i, 0));
        else if (!(run->slots[call->in_count + i] & SLOT_SHAPED))
            return ftr_fail(FTR_OP_FAILED, "its shape rule left out output %d", i);
    }
    return FTR_OK;
}

ALWAYS_INLINE ftr_status place_on_host(struct execution *run) {
    for (int slot = 0; slot < run->count; slot++) {
        ftr_hook_entry *entry = run->held[slot].entry;
        bool written = run->slots[slot] & SLOT_WRITTEN;
        if (UNLIKELY(written)) {
            state_of(entry->owner)->host_writers++;
            run->slots[slot] |= SLOT_HOST_WRITER;
        }
        TRY(host_acquire(entry, written));
        run->operands[slot].data = run->held[slot].data = entry->owner->host + entry->offset;
    }
    return FTR_OK;
}

static ftr_status place_on_device(struct execution *run) {
    for (int slot = 0; slot < run->count; slot++) {
        bool write_back;
        TRY(device_acquire(run->held[slot].entry, run->backend,
                           run->slots[slot] & (SLOT_WRITTEN | SLOT_MADE), run->name,
                           &run->held[slot].data, &write_back));
        run->operands[slot].data = run->held[slot].data;
        run->slots[slot] |= write_back ? SLOT_WRITE_BACK : 0;
    }
    return FTR_OK;
}

/* An op that is given an infinity as an attribute only passes it on. */
static bool is_given_infinity(const struct execution *run) {
    for (int i = 0; i < run->op->attr_count; i++)
        if (run->call.attrs[i].type == FTR_ATTR_REAL && isinf(run->call.attrs[i].real))
            return true;
    return false;
}

static ftr_status begin_watching(struct execution *run) {
    const ftr_op *op = run->call.op;
    TRY(ftr_hook_op_begin(&(ftr_hook_op){
        .name = run->name,
        .stack = run->stack,
        .inputs = run->call.in_count,
        .outputs = run->call.out_count,
        .operands = run->held,
        .keeps_no_pointers = run->op->built_in,
        .pure = op->pure,
        .makes_infinities = op->makes_infinities || is_given_infinity(run),
        .has_workers = op->has_workers,
        .device = {run->backend->download, run->backend->wait},
        .parallel = run->op->built_in ? parallel_for : NULL,
        .details = run->details,
    }));
    for (int i = 0; i < run->call.in_count; i++)
        run->operands[i].data = run->held[i].data;
    return FTR_OK;
}

ALWAYS_INLINE void free_temporaries(struct execution *run) {
    while (UNLIKELY(run->temporary_count))
        ftr_hook_freed(run->temporaries[--run->temporary_count]);
}

/* Returns the kernel's own status, and any finding's in *found. The hooks limit how deep users'
 * ops nest, so those go through them at every level. */
ALWAYS_INLINE ftr_status dispatch(struct execution *run, ftr_kernel kernel, ftr_status *found) {
    bool watched = settings.recording || !run->op->built_in;
    if (watched)
        TRY(begin_watching(run));
    run->in_kernel = true;
    ftr_status status;
    do {
        status = run->op->built_in ? kernel(&run->call) : call_user(run, kernel, "kernel");
        free_temporaries(run);
    } while (watched && run->call.op->pure && status == FTR_OK && ftr_hook_op_again());
    ftr_status verdict = watched ? ftr_hook_op_end(status == FTR_OK) : FTR_OK;
    if (UNLIKELY(verdict != FTR_OK))
        *found = verdict;
    return status;
}

static ftr_status leave_device(struct execution *run, ftr_status status) {
    bool waited = false;
    for (int slot = 0; slot < run->count; slot++) {
        if (!(run->slots[slot] & SLOT_WRITE_BACK))
            continue;
        ftr_status copied =
            device_write_back(run->held[slot].entry, run->backend, status == FTR_OK);
        status = status == FTR_OK ? copied : status;
        waited = true;
    }
    if (waited && status == FTR_OK) /* the caller has the result, so must hear if it is wrong */
        status = run->backend->sync();
    device_ops--;
    pthread_mutex_unlock(&device_lock);
    return status;
}

static ftr_status run_on_device(struct execution *run, ftr_kernel kernel, ftr_status *found) {
    pthread_mutex_lock(&device_lock);
    device_ops++;
    ftr_status status = place_on_device(run);
    return leave_device(run, status == FTR_OK ? dispatch(run, kernel, found) : status);
}

static ftr_status expect_operands(const struct execution *run) {
    for (int slot = 0; slot < run->count; slot++) {
        bool written = run->slots[slot] & SLOT_WRITTEN;
        if (!(run->slots[slot] & SLOT_MADE) &&
            (written || !(run->held[slot].use & FTR_HOOK_PARTIAL)))
            TRY(ftr_hook_expect(run->held[slot].entry, written, run->name));
    }
    return FTR_OK;
}

ALWAYS_INLINE ftr_status perform(struct execution *run, const ftr_array *in, const ftr_array *out,
                                 ftr_status *found) {
    const ftr_op *op = run->call.op;
    ftr_kernel kernel = NULL;
    if (UNLIKELY(run->local->backend != &cpu_backend))
        kernel = run->local->backend->device == FTR_SIM ? op->sim : op->cuda;
    run->backend = kernel ? run->local->backend : &cpu_backend;
    run->call.device = run->backend->device;
    run->call.stream = run->backend->stream;

    TRY(take_operands(run, in, out));
    TRY(shape_outputs(run));
    if (UNLIKELY(run->writes_given | op->dense_only))
        TRY(contract_check_layouts(run));
    if (may_wait_for_an_op())
        *found = expect_operands(run);
    if (UNLIKELY(settings.wants_details))
        details_gather(run, true);
    if (UNLIKELY(kernel))
        return run_on_device(run, kernel, found);
    TRY(place_on_host(run));
    return dispatch(run, op->cpu, found);
}

ALWAYS_INLINE void let_go(struct execution *run, ftr_array *out, bool succeeded) {
    for (int slot = 0; slot < run->count; slot++) {
        ftr_hook_entry *entry = run->held[slot].entry;
        unsigned flags = run->slots[slot];
        if (UNLIKELY(flags & SLOT_HOST_WRITER))
            state_of(entry->owner)->host_writers--;
        if (flags & SLOT_MADE && LIKELY(succeeded)) {
            out[slot - run->call.in_count] = entry->array;
            workspace_join(run->local, entry);
        } else if (flags & SLOT_MADE) {
            ftr_hook_freed(entry->array);
        }
        if (flags & SLOT_PINNED)
            ftr_hook_unpin(entry);
    }
    if (UNLIKELY(run->has_allocated)) {
        free(run->spilled);
        details_free(run->details);
    }
}

void execution_abandon(struct execution *run) {
    if (run->in_kernel) {
        free_temporaries(run);
        ftr_hook_op_end(false);
    }
    if (run->in_kernel && run->call.device != FTR_CPU)
        leave_device(run, FTR_OP_FAILED);
    let_go(run, NULL, false);
}

static ftr_status refuse_counts(const ftr_op *op, int in_count, int out_count) {
    if (out_count != op->outputs)
        return ftr_fail(FTR_INVALID_ARGUMENT, "%s: it gives %d output%s, not %d", op->name,
                        op->outputs, op->outputs == 1 ? "" : "s", out_count);
    if (op->optional_inputs)
        return ftr_fail(FTR_INVALID_ARGUMENT, "%s: it takes %d to %d inputs, not %d", op->name,
                        op->inputs, op->inputs + op->optional_inputs, in_count);
    return ftr_fail(FTR_INVALID_ARGUMENT, "%s: it takes %d input%s, not %d", op->name, op->inputs,
                    op->inputs == 1 ? "" : "s", in_count);
}

/* A bad index comes with the name of its op, which may be one that was queued earlier. */
static void name_failure(const struct op *op, ftr_status status) {
    if (status != FTR_BAD_INDEX || !op->built_in)
        fail_in(op->descriptor.name);
}

ftr_status op_execute(struct op *op, const ftr_array *in, int in_count, ftr_array *out,
                      int out_count, const ftr_attr *attrs) {
    for (int i = 0; i < in_count; i++)
        if (UNLIKELY(!in[i].id))
            return FTR_BAD_ID;
    struct execution run; /* too large to clear for each call */
    if (UNLIKELY(!(run.local = local_get())))
        return FTR_OUT_OF_MEMORY;
    ftr_attr values[FTR_MAX_ATTRS + 1];
    if (attrs && UNLIKELY(attrs_resolve(op, attrs, values) != FTR_OK))
        return fail_in(op->descriptor.name);

    ftr_operand operands[INLINE_OPERANDS];
    ftr_hook_operand held[INLINE_OPERANDS];
    uint8_t slots[INLINE_OPERANDS];
    size_t count = (size_t)in_count + (size_t)out_count;
    void *spilled = NULL;
    if (UNLIKELY(count > INLINE_OPERANDS) &&
        !(spilled = malloc(count * (sizeof *operands + sizeof *held + sizeof *slots))))
        return ftr_fail(FTR_OUT_OF_MEMORY, "%s: no memory for its operands", op->descriptor.name);
    run.spilled = spilled;
    run.details = NULL;
    run.has_allocated = spilled;
    run.operands = spilled ? spilled : operands;
    run.held = spilled ? (ftr_hook_operand *)(run.operands + count) : held;
    run.slots = spilled ? (uint8_t *)(run.held + count) : slots;
    run.call.op = &op->descriptor;
    run.call.in = run.operands;
    run.call.out = run.operands + in_count;
    run.call.in_count = in_count;
    run.call.out_count = out_count;
    run.call.attrs = attrs ? values : op->descriptor.attrs;
    run.op = op;
    run.name = run.stack = 0;
    run.writes_given = run.in_kernel = false;
    run.count = run.temporary_count = 0;
    if (settings.recording) {
        if (UNLIKELY(!(run.name = op->traced_name)))
            op->traced_name = run.name = ftr_hook_name(op->descriptor.name);
        run.stack = ftr_hook_stack();
    }

    ftr_status found = FTR_OK, status = perform(&run, in, out, &found);
    bool delivers = status == FTR_OK || (found != FTR_OK && run.in_kernel);
    if (delivers && UNLIKELY(!workspace_reserve(run.local, (size_t)out_count))) {
        status = FTR_OUT_OF_MEMORY;
        delivers = false;
    }
    if (UNLIKELY(!delivers))
        name_failure(op, status);
    let_go(&run, out, delivers);
    return UNLIKELY(found != FTR_OK) && delivers ? found : status;
}

ftr_status ftr_op_run(const char *name, const ftr_array *in, int in_count, ftr_array *out,
                      int out_count, const ftr_attr *attrs) {
    struct op *op = op_find(name);
    if (!op)
        return FTR_UNKNOWN_OP;
    const ftr_op *contract = &op->descriptor;
    if (in_count < contract->inputs || in_count > contract->inputs + contract->optional_inputs ||
        out_count != contract->outputs)
        return refuse_counts(contract, in_count, out_count);
    if ((in_count && !in) || (out_count && !out))
        return ftr_fail(FTR_INVALID_ARGUMENT, "%s: the list of inputs or outputs is NULL",
                        contract->name);
    for (int i = 0; i < in_count; i++)
        if (!in[i].id)
            return pin_status();
    return op_execute(op, in, in_count, out, out_count, attrs);
}
