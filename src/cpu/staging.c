#include "cpu/staging.h"

enum { SHORT_ROW = 96 };

ALWAYS_INLINE void copy_sized(char *restrict to, int64_t to_stride, const char *restrict from,
                              int64_t from_stride, int64_t count, size_t size) {
    if (from_stride == 0 && to_stride == (int64_t)size) {
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * (int64_t)size, from, size);
        return;
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride, from + i * from_stride, size);
}

void copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t count,
                  int64_t size) {
    if (to_stride == size && from_stride == size)
        memcpy(to, from, (size_t)(count * size));
    else if (size == 4)
        copy_sized(to, to_stride, from, from_stride, count, 4);
    else if (size == 8)
        copy_sized(to, to_stride, from, from_stride, count, 8);
    else if (size == 2)
        copy_sized(to, to_stride, from, from_stride, count, 2);
    else
        copy_sized(to, to_stride, from, from_stride, count, 1);
}

static int64_t rest_of_row(const struct loop *loop, int64_t start) {
    int64_t row = loop->axes[loop->rank - 1].size;
    return row - (loop->rank == 1 ? start : start % row);
}

int64_t stretch_length(const struct loop *loop, int64_t start, int64_t end) {
    int64_t most = smaller(end - start, STAGE_ELEMENTS);
    return loop->axes[loop->rank - 1].size < SHORT_ROW ? most
                                                       : smaller(most, rest_of_row(loop, start));
}

static char *first_of(const struct stretch *stretch) {
    return stretch->base + loop_offset(stretch->loop, stretch->operand, stretch->start);
}

/* In its own dtype, whatever that is. */
static bool is_contiguous(const struct stretch *stretch) {
    const struct loop *loop = stretch->loop;
    int64_t step = dtype_size(loop->dtype[stretch->operand]);
    /* Other operands may have kept apart axes that follow on for this one. */
    for (int axis = loop->rank - 1; axis >= 0; step *= loop->axes[axis--].size) {
        if (loop->axes[axis].stride[stretch->operand] == step)
            continue;
        int64_t run = step / dtype_size(loop->dtype[stretch->operand]);
        return run >= stretch->count && stretch->start % run + stretch->count <= run;
    }
    return true;
}

void *stretch_in_place(const struct stretch *stretch, ftr_dtype dtype) {
    bool fits = stretch->loop->dtype[stretch->operand] == dtype && is_contiguous(stretch);
    return fits ? first_of(stretch) : NULL;
}

static void copy_rows(const struct stretch *stretch, char *packed, bool gather) {
    const struct loop *loop = stretch->loop;
    int operand = stretch->operand, inner = loop->rank - 1;
    int64_t size = dtype_size(loop->dtype[operand]), stride = loop->axes[inner].stride[operand];
    int64_t index[FTR_MAX_RANK], position = stretch->start;
    for (int axis = inner; axis > 0; position /= loop->axes[axis--].size)
        index[axis] = position % loop->axes[axis].size;
    index[0] = position;
    char *at = first_of(stretch);
    for (int64_t left = stretch->count;;) {
        int64_t count = smaller(left, loop->axes[inner].size - index[inner]);
        if (gather)
            copy_strided(packed, size, at, stride, count, size);
        else
            copy_strided(at, stride, packed, size, count, size);
        if (!(left -= count) || inner == 0)
            return;
        packed += count * size;
        int axis = inner;
        do {
            at -= index[axis] * loop->axes[axis].stride[operand];
            index[axis--] = 0;
        } while (axis > 0 && index[axis] + 1 == loop->axes[axis].size);
        index[axis]++;
        at += loop->axes[axis].stride[operand];
    }
}

const void *stretch_read(const struct stretch *stretch, ftr_dtype dtype, struct stage *stage) {
    ftr_dtype own = stretch->loop->dtype[stretch->operand];
    struct stage unconverted;
    bool contiguous = is_contiguous(stretch);
    char *elements = contiguous ? first_of(stretch) : (char *)(own == dtype ? stage : &unconverted);
    if (!contiguous)
        copy_rows(stretch, elements, true);
    if (own == dtype)
        return elements;
    kernels->convert[dtype][own](stage, elements, stretch->count);
    return stage;
}

void stretch_write(const struct stretch *stretch, ftr_dtype dtype, const void *elements) {
    ftr_dtype own = stretch->loop->dtype[stretch->operand];
    struct stage converted;
    if (own != dtype) {
        char *target = stretch_in_place(stretch, own);
        kernels->convert[own][dtype](target ? target : (char *)&converted, elements,
                                     stretch->count);
        if (target)
            return;
        elements = &converted;
    }
    copy_rows(stretch, (char *)elements, false);
}
