#include "cpu/cpu.h"
#include "cpu/staging.h"

struct map {
    const struct loop *loop;
    map_kernel *kernel;
    ftr_dtype compute;
    bool is_copy;
};

/* Spare lanes repeat a real element, so that they raise no exception of their own. */
static void run_short(map_kernel *kernel, char *out, const char *x, const char *y, int64_t count,
                      int64_t size) {
    _Alignas(VECTOR_BYTES) char vectors[3][VECTOR_BYTES];
    const char *inputs[] = {x, y};
    int64_t lanes = VECTOR_BYTES >> __builtin_ctzl((uint64_t)size);
    for (int i = 0; i < 2 && inputs[i]; i++) {
        copy_strided(vectors[i], size, inputs[i], 0, lanes, size);
        memcpy(vectors[i], inputs[i], (size_t)(count * size));
    }
    kernel(vectors[2], vectors[0], vectors[1], lanes);
    memcpy(out, vectors[2], (size_t)(count * size));
}

ALWAYS_INLINE void run_kernel(map_kernel *kernel, char *out, const char *x, const char *y,
                              int64_t count, int64_t size) {
    int shift = __builtin_ctzl((uint64_t)size);
    int64_t whole = (count * size & -VECTOR_BYTES) >> shift, last = count * size - VECTOR_BYTES;
    if (whole == count) {
        kernel(out, x, y, count);
    } else if (!whole) {
        run_short(kernel, out, x, y, count, size);
    } else { /* the last vector overlaps the others, and goes first in case `out` is an input */
        _Alignas(VECTOR_BYTES) char vector[VECTOR_BYTES];
        kernel(vector, x + last, y ? y + last : NULL, VECTOR_BYTES >> shift);
        kernel(out, x, y, whole);
        memcpy(out + last, vector, VECTOR_BYTES);
    }
}

static void map_flat(const void *context, int64_t start, int64_t end) {
    const struct map *map = context;
    char *const *data = map->loop->data;
    int64_t size = dtype_size(map->compute), at = start * size;
    run_kernel(map->kernel, data[0] + at, data[1] + at,
               map->loop->operands == 3 ? data[2] + at : NULL, end - start, size);
}

/* For two axes whose rows are all contiguous, as in adding a bias. */
static void map_rows(const void *context, int64_t start, int64_t end) {
    const struct map *map = context;
    const struct loop *loop = map->loop;
    int64_t size = dtype_size(map->compute), length = loop->axes[1].size;
    for (int64_t row = start / length, column = start % length; start < end; row++, column = 0) {
        int64_t count = smaller(length - column, end - start);
        char *at[LOOP_OPERANDS];
        for (int i = 0; i < LOOP_OPERANDS; i++)
            at[i] = loop->data[i] + row * loop->axes[0].stride[i] + column * size;
        run_kernel(map->kernel, at[0], at[1], loop->operands == 3 ? at[2] : NULL, count, size);
        start += count;
    }
}

static bool has_plain_rows(const struct loop *loop, ftr_dtype compute) {
    bool plain = loop->rank == 2 && loop->axes[1].size * dtype_size(compute) >= VECTOR_BYTES;
    for (int i = 0; plain && i < loop->operands; i++)
        plain = loop->dtype[i] == compute && loop->axes[1].stride[i] == dtype_size(compute);
    return plain;
}

/* A copy needs no kernel: it converts straight to the output's dtype. */
static void copy_stretch(const struct stretch *to, const struct stretch *from,
                         struct stage *stage) {
    ftr_dtype dtype = from->loop->dtype[from->operand];
    const void *elements = stretch_read(from, dtype, stage);
    if (elements != stretch_in_place(to, dtype))
        stretch_write(to, dtype, elements);
}

/* The one element that an input repeats all through a stretch, or NULL. */
static const char *repeated_element(const struct stretch *stretch) {
    const struct loop *loop = stretch->loop;
    const struct axis *row = &loop->axes[loop->rank - 1];
    if (row->stride[stretch->operand] != 0 ||
        (loop->rank > 1 && stretch->start % row->size + stretch->count > row->size))
        return NULL;
    return stretch->base + loop_offset(loop, stretch->operand, stretch->start);
}

static void map_staged(const void *context, int64_t start, int64_t end) {
    const struct map *map = context;
    const struct loop *loop = map->loop;
    struct stage stages[LOOP_OPERANDS];
    struct stretch stretches[LOOP_OPERANDS];
    const void *inputs[LOOP_OPERANDS] = {NULL};
    struct {
        const char *element;
        int64_t count;
    } staged[LOOP_OPERANDS] = {{NULL, 0}};
    for (int64_t count; start < end; start += count) {
        count = stretch_length(loop, start, end);
        for (int i = 0; i < LOOP_OPERANDS; i++)
            stretches[i] = (struct stretch){loop, i, loop->data[i], start, count};
        if (map->is_copy) {
            copy_stretch(&stretches[0], &stretches[1], &stages[1]);
            continue;
        }
        for (int i = 1; i < loop->operands; i++) {
            const char *element = repeated_element(&stretches[i]);
            if (element && element == staged[i].element && count <= staged[i].count)
                continue;
            inputs[i] = stretch_read(&stretches[i], map->compute, &stages[i]);
            staged[i].element = element;
            staged[i].count = count;
        }
        char *out = stretch_in_place(&stretches[0], map->compute);
        run_kernel(map->kernel, out ? out : (char *)&stages[0], inputs[1], inputs[2], count,
                   dtype_size(map->compute));
        if (!out)
            stretch_write(&stretches[0], map->compute, &stages[0]);
    }
}

/* Roughly how many additions a formula costs. */
static int64_t weight(enum formula formula) {
    bool transcendental = formula == FORMULA_exp || formula == FORMULA_log ||
                          formula == FORMULA_tanh || formula == FORMULA_sigmoid ||
                          formula == FORMULA_exp_of_difference || formula == FORMULA_log_plus;
    return transcendental ? 4 : 1;
}

ftr_status cpu_map(enum formula formula, ftr_dtype compute, const struct loop *loop) {
    struct map map = {loop, kernels->typed[compute]->map[formula], compute,
                      formula == FORMULA_copy};
    bool flat = loop_is_flat(loop, 0, compute) && loop_is_flat(loop, 1, compute) &&
                (loop->operands == 2 || loop_is_flat(loop, 2, compute));
    int64_t bytes = loop->count * dtype_size(compute) * weight(formula);
    if (LIKELY(flat && bytes < PARALLEL_BYTES))
        map_flat(&map, 0, loop->count);
    else
        parallel_for(loop->count, STAGE_ELEMENTS, bytes,
                     flat                            ? map_flat
                     : has_plain_rows(loop, compute) ? map_rows
                                                     : map_staged,
                     &map);
    return FTR_OK;
}

struct drawing {
    const struct random_stream *stream;
    const struct loop *loop;
};

static void draw_range(const void *context, int64_t start, int64_t end) {
    const struct drawing *drawing = context;
    _Alignas(VECTOR_BYTES) double drawn[STAGE_ELEMENTS];
    for (; start < end; start += STAGE_ELEMENTS) {
        struct stretch stretch = {drawing->loop, 0, drawing->loop->data[0], start,
                                  smaller(STAGE_ELEMENTS, end - start)};
        kernels->random(drawing->stream, drawn, start, stretch.count);
        stretch_write(&stretch, FTR_F64, drawn);
    }
}

ftr_status cpu_random(const struct random_stream *stream, const struct loop *loop) {
    parallel_for(loop->count, STAGE_ELEMENTS, loop->count * 32, draw_range,
                 &(struct drawing){stream, loop});
    return FTR_OK;
}
