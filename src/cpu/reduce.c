/* The work is cut up by the shapes alone, so results do not depend on the number of threads. */
#include "cpu/cpu.h"
#include "cpu/staging.h"

#include <stdlib.h>

enum {
    MAX_PARTS = 64,
    PART_ELEMENTS = 32 << 10, /* the least work that is worth a part of its own */
    FLAT_RUN = 8 << 10,       /* bounds the second look that argmax takes */
    SHORT_RUN = 32
};

/* A task is one part of the reduced positions, for one group of outputs. */
struct plan {
    const struct reduction *reduction;
    const struct reduce_kernels *kernels;
    bool across;
    int64_t group_size, groups, parts;
    struct partials shared; /* each part's results, when there are several parts */
};

static struct partials partials_from(struct partials partials, int64_t at) {
    return (struct partials){(int64_t *)partials.values + at, partials.positions + at};
}

static void reduce_along(const struct plan *plan, struct partials partials, char *base,
                         int64_t start, int64_t end) {
    const struct loop *reduced = &plan->reduction->reduced;
    ftr_dtype compute = plan->reduction->compute;
    bool flat = loop_is_flat(reduced, 0, compute);
    struct stage stage;
    for (int64_t count; start < end; start += count) {
        count = flat ? smaller(end - start, FLAT_RUN) : stretch_length(reduced, start, end);
        const void *x =
            flat ? base + start * dtype_size(compute)
                 : stretch_read(&(struct stretch){reduced, 0, base, start, count}, compute, &stage);
        plan->kernels->along(partials, x, count, start);
    }
}

static void reduce_across(const struct plan *plan, struct partials partials, struct stretch outputs,
                          int64_t start, int64_t end) {
    const struct reduction *reduction = plan->reduction;
    char *base = outputs.base, *in_place = stretch_in_place(&outputs, reduction->compute);
    struct stage stage;
    for (int64_t position = start; position < end; position++) {
        int64_t offset = loop_offset(&reduction->reduced, 0, position);
        outputs.base = base + offset;
        const void *x =
            in_place ? in_place + offset : stretch_read(&outputs, reduction->compute, &stage);
        plan->kernels->across(partials, x, outputs.count, position);
    }
}

static void finish(const struct reduction *reduction, struct partials partials, int64_t first,
                   int64_t count) {
    for (int64_t i = 0; reduction->average && i < count; i++)
        ((double *)partials.values)[i] /= (double)reduction->reduced.count;
    struct stretch out = {&reduction->kept, 0, reduction->kept.data[0], first, count};
    if (reducer_finds_index(reduction->reducer))
        stretch_write(&out, FTR_I64, partials.positions);
    else
        stretch_write(&out, dtype_wide(reduction->compute), partials.values);
}

static void run_tasks(const void *context, int64_t task, int64_t end_task) {
    const struct plan *plan = context;
    const struct loop *kept = &plan->reduction->kept;
    int64_t length = plan->reduction->reduced.count;
    int64_t part_length = (length + plan->parts - 1) / plan->parts;
    struct stage values, positions;
    for (; task < end_task; task++) {
        int64_t part = task / plan->groups, first = task % plan->groups * plan->group_size;
        int64_t count = smaller(plan->group_size, kept->count - first);
        int64_t start = part * part_length, end = smaller(start + part_length, length);
        struct partials partials = {&values, positions.words};
        plan->kernels->start(partials, count);
        if (plan->across)
            reduce_across(plan, partials, (struct stretch){kept, 1, kept->data[1], first, count},
                          start, end);
        for (int64_t i = 0; !plan->across && i < count; i++)
            reduce_along(plan, partials_from(partials, i),
                         kept->data[1] + loop_offset(kept, 1, first + i), start, end);
        if (plan->parts == 1) {
            finish(plan->reduction, partials, first, count);
            continue;
        }
        /* Copied only now, since neighbouring parts share cache lines. */
        struct partials shared = partials_from(plan->shared, part * kept->count + first);
        memcpy(shared.values, &values, (size_t)count * sizeof(int64_t));
        memcpy(shared.positions, &positions, (size_t)count * sizeof(int64_t));
    }
}

static void merge_parts(const struct plan *plan) {
    int64_t outputs = plan->reduction->kept.count;
    for (int64_t part = 1; part < plan->parts; part++)
        plan->kernels->merge(plan->shared, partials_from(plan->shared, part * outputs), outputs);
    for (int64_t first = 0; first < outputs; first += STAGE_ELEMENTS)
        finish(plan->reduction, partials_from(plan->shared, first), first,
               smaller(STAGE_ELEMENTS, outputs - first));
}

ftr_status cpu_reduce(const struct reduction *reduction) {
    const struct loop *kept = &reduction->kept, *reduced = &reduction->reduced;
    struct plan plan = {.reduction = reduction,
                        .kernels = &kernels->typed[reduction->compute]->reduce[reduction->reducer]};
    bool outputs_lie_closer = llabs(kept->axes[kept->rank - 1].stride[1]) <
                              llabs(reduced->axes[reduced->rank - 1].stride[0]);
    plan.across = kept->count >= 8 && (outputs_lie_closer || reduced->count < SHORT_RUN);
    plan.group_size = plan.across
                          ? STAGE_ELEMENTS
                          : smaller(STAGE_ELEMENTS, PART_ELEMENTS / (reduced->count + 1) + 1);
    plan.groups = (kept->count + plan.group_size - 1) / plan.group_size;
    int64_t elements = kept->count * reduced->count;
    plan.parts = smaller(MAX_PARTS, elements / PART_ELEMENTS) / plan.groups;
    if (plan.parts < 2) {
        plan.parts = 1;
    } else {
        size_t results = (size_t)(plan.parts * kept->count);
        if (!(plan.shared.values = malloc(2 * results * sizeof(int64_t))))
            return ftr_fail(FTR_OUT_OF_MEMORY, "no memory for a reduction's partial results");
        plan.shared.positions = (int64_t *)plan.shared.values + results;
    }
    parallel_for(plan.groups * plan.parts, 1, elements * dtype_size(reduction->compute), run_tasks,
                 &plan);
    if (plan.parts > 1)
        merge_parts(&plan);
    free(plan.shared.values);
    return FTR_OK;
}
