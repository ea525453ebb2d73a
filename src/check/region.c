#include "check/region.h"

#include <stdlib.h>
#include <string.h>

static ftr_operand as_operand(struct region region) {
    const struct layout *layout = region.layout;
    return (ftr_operand){.data = (void *)region.offset,
                         .dtype = (ftr_dtype)layout->dtype,
                         .rank = (int)layout->rank,
                         .shape = layout->sizes,
                         .strides = layout->sizes + layout->rank};
}

/* Takes the axes by falling stride, which finds every element of a view made by slicing,
 * transposing, reshaping and broadcasting. */
int64_t element_at_offset(const struct layout *layout, int64_t offset) {
    if (offset < layout->low || offset >= layout->high)
        return -1;
    int rank = (int)layout->rank;
    const int64_t *strides = layout->sizes + rank;
    int64_t rest = (offset - layout->low) / element_size(layout);
    int64_t index[FTR_MAX_RANK] = {0};
    for (uint64_t done = 0;;) {
        int widest = -1;
        for (int axis = 0; axis < rank; axis++)
            if (!(done >> axis & 1) && layout_distinct(layout, axis) > 1 &&
                (widest < 0 || llabs(strides[axis]) > llabs(strides[widest])))
                widest = axis;
        if (widest < 0)
            break;
        done |= (uint64_t)1 << widest;
        int64_t last = layout->sizes[widest] - 1, steps = rest / llabs(strides[widest]);
        steps = steps < last ? steps : last;
        rest -= steps * llabs(strides[widest]);
        index[widest] = strides[widest] < 0 ? last - steps : steps;
    }
    int64_t element = 0;
    for (int axis = 0; axis < rank; axis++)
        element = element * layout_distinct(layout, axis) + index[axis];
    return rest ? -1 : element;
}

bool region_holds(struct region region, int64_t offset) {
    return !region.layout || element_at_offset(region.layout, offset - region.offset) >= 0;
}

bool regions_overlap(struct region a, struct region b) {
    if (!a.layout || !b.layout)
        return true;
    if (a.offset + a.layout->high <= b.offset + b.layout->low ||
        b.offset + b.layout->high <= a.offset + a.layout->low)
        return false;
    ftr_operand x = as_operand(a), y = as_operand(b);
    return ftr_hook_overlap(&x, &y);
}

bool covers_its_buffer(const struct record *record) {
    const struct layout *layout = journal_find(record->entry.layout);
    return !layout || layout_bytes(layout) >= record->entry.owner->bytes;
}

/* Narrows each axis in turn, by bisection, to the first index that still overlaps. */
int64_t first_shared_element(struct region a, struct region b) {
    if (!a.layout || !b.layout || !regions_overlap(a, b))
        return -1;
    int64_t shape[FTR_MAX_RANK], element = 0;
    ftr_operand part = as_operand(a), other = as_operand(b);
    part.shape = memcpy(shape, part.shape, (size_t)part.rank * sizeof *shape);
    for (int axis = 0; axis < part.rank; axis++) {
        int64_t low = 0;
        for (int64_t high = shape[axis] - 1; low < high;) {
            shape[axis] = low + (high - low) / 2 + 1;
            if (ftr_hook_overlap(&part, &other))
                high = shape[axis] - 1;
            else
                low = shape[axis];
        }
        shape[axis] = 1;
        part.data =
            (void *)((intptr_t)part.data + low * part.strides[axis] * element_size(a.layout));
        element = element * layout_distinct(a.layout, axis) + low;
    }
    return element;
}

void runs_begin(struct runs *runs, const struct layout *layout) {
    int rank = 0;
    for (int axis = (int)layout->rank - 1; axis >= 0; axis--) {
        struct run_axis next = {layout_distinct(layout, axis),
                                llabs(layout->sizes[layout->rank + axis]) * element_size(layout),
                                0};
        if (next.size <= 1)
            continue;
        int at = rank++;
        for (; at > 0 && runs->axes[at - 1].stride > next.stride; at--)
            runs->axes[at] = runs->axes[at - 1];
        runs->axes[at] = next;
    }
    runs->length = element_size(layout);
    runs->count = layout->high > layout->low;
    runs->ordered = true;
    runs->rank = 0;
    for (int64_t axis = 0, reach = runs->length; axis < rank; axis++) {
        struct run_axis next = runs->axes[axis];
        runs->ordered &= next.stride >= reach;
        reach += (next.size - 1) * next.stride;
        if (!runs->rank && next.stride == runs->length) {
            runs->length *= next.size;
        } else {
            runs->axes[runs->rank++] = next;
            runs->count *= next.size;
        }
    }
    runs->left = runs->count;
    runs->offset = layout->low;
}

void finding_set_elements(struct finding *finding, const struct layout *layout,
                          struct tally tally) {
    int64_t a = layout ? element_at_offset(layout, tally.lowest) : -1;
    int64_t b = layout ? element_at_offset(layout, tally.highest) : -1;
    finding->changed = layout ? tally.count : 0;
    if (a < 0 || b < 0)
        return;
    finding->knows |= KNOWS_ELEMENT;
    finding->element = a < b ? a : b;
    finding->last_element = a < b ? b : a;
}

void finding_set_stray(struct finding *finding, const struct layout *layout, int64_t offset) {
    if (!layout)
        return;
    int64_t size = element_size(layout);
    finding->knows |= KNOWS_ELEMENT;
    finding->element = (offset < 0 ? offset - size + 1 : offset) / size;
}
