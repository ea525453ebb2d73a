/* Random dtypes, shapes, layouts and views. Values lie from 0 to LARGEST, so every dtype holds
 * them and their sums. What is made here is left to the caller's workspace. */
#pragma once

#include "../scenario.h"

#define COUNT(list) (int64_t)(sizeof(list) / sizeof *(list))
#define ONE_OF(type, ...) ((type[]){__VA_ARGS__})[below(COUNT(((type[]){__VA_ARGS__})))]
#define SUCCEED(call) expect(is_fine(call), #call, __LINE__)

enum { RANKS = 5, LARGEST = 50, LARGE_BYTES = 64 << 10 };

/* PIECES and BLANK begin unwritten, and PIECES then has just its view written. */
enum storage { COPIED, PIECES, WRAPPED, CONSTANT, BLANK };

struct form {
    ftr_dtype dtype;
    int rank;
    int64_t shape[RANKS];
};

struct placed {
    ftr_array view, base;
    int64_t first; /* where the view begins in the base */
};

static _Thread_local uint64_t random_state;

/* The status of a store that nothing trapped. It goes to whichever later call notices. */
static ftr_status overdue;

static bool is_fine(ftr_status status) {
    return status == FTR_OK || status == overdue;
}

static int64_t below(int64_t limit) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)((random_state >> 32) * (uint64_t)limit >> 32);
}

static ftr_array made(ftr_array array) {
    EXPECT(array.id);
    return array;
}

static ftr_operand about(ftr_array array) {
    ftr_operand x;
    SUCCEED(ftr_array_describe(array, &x));
    return x;
}

static ftr_operand reading(ftr_array array) {
    ftr_operand x = about(array);
    EXPECT((x.data = (void *)ftr_array_read(array)) || !x.count);
    return x;
}

static ftr_operand writing(ftr_array array) {
    ftr_operand x = about(array);
    EXPECT((x.data = ftr_array_write(array)) || !x.count);
    return x;
}

static int64_t width(const ftr_operand *x) {
    return (int64_t)ftr_dtype_size(x->dtype);
}

/* Of element k in row-major order. */
static int64_t offset_of(const ftr_operand *x, int64_t k) {
    int64_t offset = 0;
    for (int axis = x->rank - 1; axis >= 0; k /= x->shape[axis--])
        offset += k % x->shape[axis] * x->strides[axis];
    return offset;
}

static char *element(const ftr_operand *x, int64_t k) {
    return (char *)x->data + (x->dense ? k : offset_of(x, k)) * width(x);
}

static void fill(ftr_operand x) {
    for (int64_t k = 0; k < x.count; k++) {
        uint64_t value = (uint64_t)below(x.dtype == FTR_BOOL ? 2 : LARGEST) + (x.dtype != FTR_BOOL);
        union {
            float f32;
            double f64;
            uint64_t bits;
        } as = {.bits = value};
        if (x.dtype == FTR_F64)
            as.f64 = (double)value;
        else if (x.dtype >= FTR_F16)
            as.f32 = (float)value;
        as.bits = x.dtype == FTR_F16    ? (as.bits >> 13) - ((127 - 15) << 10)
                  : x.dtype == FTR_BF16 ? as.bits >> 16
                                        : as.bits;
        memcpy(element(&x, k), &as, (size_t)width(&x));
    }
}

static struct form form_of(ftr_array array) {
    ftr_operand x = about(array);
    struct form form = {.dtype = x.dtype, .rank = x.rank};
    for (int axis = 0; axis < x.rank; axis++)
        form.shape[axis] = x.shape[axis];
    return form;
}

static ftr_dtype random_dtype(void) {
    return (ftr_dtype)(below(3) ? FTR_BOOL + below(FTR_F64) : FTR_F32 + below(2));
}

/* Of at least that many bytes. */
static struct form sized_form(ftr_dtype dtype, int64_t bytes) {
    int64_t count = (bytes - 1) / (int64_t)ftr_dtype_size(dtype) + 1;
    struct form form = {.dtype = dtype, .rank = (int)below(RANKS - 1) + (count > 1)};
    for (int axis = 0; axis < form.rank; axis++) {
        form.shape[axis] = axis == form.rank - 1 ? count : 1 + below(count < 12 ? count : 12);
        count = (count - 1) / form.shape[axis] + 1;
    }
    return form;
}

static int64_t random_bytes(void) {
    int64_t most = ONE_OF(int64_t, 8, 64, 64, 512, 512, 4096, 4096, 20000, 2 * LARGE_BYTES);
    return 1 + below(most);
}

static ftr_array reversed(ftr_array x, int axis) {
    return made(ftr_array_slice(x, axis, INT64_MAX, INT64_MIN, -1));
}

/* One of `parts` disjoint views that make up x: a block, or every so many. */
static ftr_array part_of(ftr_array x, int axis, int64_t part, int64_t parts, bool interleaved) {
    int64_t size = about(x).shape[axis];
    return made(interleaved
                    ? ftr_array_slice(x, axis, part, size, parts)
                    : ftr_array_slice(x, axis, size * part / parts, size * (part + 1) / parts, 1));
}

static void shuffle(int *axes, int rank) {
    for (int i = 0; i < rank; i++) {
        int other = (int)below(i + 1);
        axes[i] = i;
        axes[i] = axes[other];
        axes[other] = i;
    }
}

/* Views of it may live until the end. It is listed so that leak checkers can reach it. */
static void *lasting_memory(size_t bytes) {
    static void *volatile blocks[1 << 12];
    static _Atomic int count;
    int at = count++;
    EXPECT(at < COUNT(blocks));
    return blocks[at] = malloc(bytes + 1);
}

static ftr_array new_buffer(struct form form, enum storage storage) {
    if (storage == PIECES || storage == BLANK)
        return made(ftr_array_new(form.dtype, form.rank, form.shape));
    ftr_operand flat = {.dtype = form.dtype, .count = 1, .dense = true};
    for (int axis = 0; axis < form.rank; axis++)
        flat.count *= form.shape[axis];
    flat.data = lasting_memory((size_t)(flat.count * width(&flat)));
    fill(flat);
    return made(storage == WRAPPED ? ftr_array_wrap(flat.data, form.dtype, form.rank, form.shape)
                : storage == COPIED
                    ? ftr_array_from(flat.data, form.dtype, form.rank, form.shape)
                    : ftr_array_constant(flat.data, form.dtype, form.rank, form.shape));
}

static void write_in_pieces(ftr_array x) {
    int rank = about(x).rank, axis = (int)below(rank), parts = 1 + (int)below(4);
    bool interleaved = below(2);
    for (int part = 0; part < parts; part++) {
        ftr_array piece = rank ? part_of(x, axis, part, parts, interleaved) : x;
        if (below(2)) {
            fill(writing(piece));
        } else {
            ftr_array in[] = {piece, ftr_array_scalar(FTR_U8, (double)below(LARGEST))};
            SUCCEED(ftr_op_run("assign", in, 2, &piece, 1, NULL));
        }
    }
}

/* A view of that form, whose axes may be permuted, padded, stepped and reversed. */
static struct placed place(struct form form, enum storage storage) {
    bool whole = !below(3), row_major = below(2);
    int axes[RANKS];
    int64_t steps[RANKS], starts[RANKS];
    struct form outer = form;
    shuffle(axes, form.rank);
    for (int axis = 0; axis < form.rank; axis++) {
        axes[axis] = row_major ? axis : axes[axis];
        steps[axis] = whole ? 1 : ONE_OF(int64_t, 1, 1, 1, 1, 2, 3);
        starts[axis] = !whole && !below(3);
        outer.shape[axes[axis]] = starts[axis] + form.shape[axis] * steps[axis];
        outer.shape[axes[axis]] += !whole && !below(3);
    }
    struct placed x = {.base = new_buffer(outer, storage)};
    x.view = made(ftr_array_transpose(x.base, axes));
    for (int axis = 0; axis < form.rank; axis++) {
        int64_t stop = starts[axis] + form.shape[axis] * steps[axis];
        x.first += starts[axis] * about(x.view).strides[axis];
        x.view = made(ftr_array_slice(x.view, axis, starts[axis], stop, steps[axis]));
        if (below(4))
            continue;
        x.first += (form.shape[axis] - 1) * about(x.view).strides[axis];
        x.view = reversed(x.view, axis);
    }
    if (storage == PIECES)
        write_in_pieces(x.view);
    return x;
}

static ftr_array input_like(struct form form) {
    return place(form, ONE_OF(enum storage, COPIED, PIECES, WRAPPED, CONSTANT)).view;
}

static ftr_array output_like(struct form form) {
    return place(form, ONE_OF(enum storage, COPIED, PIECES, WRAPPED, BLANK, BLANK)).view;
}

/* A chain of views. It clears `writable` if an element may come twice. */
static ftr_array random_view(ftr_array x, bool *writable) {
    for (int64_t links = below(4); links > 0; links--) {
        struct form form = form_of(x);
        int axes[RANKS], axis = (int)below(form.rank);
        int64_t count = about(x).count, link = below(5), cut = below(form.shape[axis] / 3 + 2);
        if (link < 2 && form.rank) {
            int64_t step = ONE_OF(int64_t, 1, 1, 2, 3, -1, -2);
            x = made(step > 0 ? ftr_array_slice(x, axis, cut, INT64_MAX, step)
                              : ftr_array_slice(x, axis, -1 - cut, INT64_MIN, step));
        } else if (link == 2) {
            shuffle(axes, form.rank);
            x = made(ftr_array_transpose(x, axes));
        } else if (link == 3) {
            int64_t rows = count % (cut + 1) ? 1 : cut + 1;
            ftr_array reshaped = ftr_array_reshape(x, SIZES(rows, count / rows));
            EXPECT(reshaped.id || !about(x).dense);
            x = reshaped.id ? reshaped : x;
        } else if (form.rank < RANKS && count < 4096) {
            memmove(form.shape + 1, form.shape, (size_t)form.rank * sizeof *form.shape);
            form.shape[0] = 1 + below(3);
            x = made(ftr_array_broadcast(x, form.rank + 1, form.shape));
            *writable = false;
        }
    }
    return x;
}
