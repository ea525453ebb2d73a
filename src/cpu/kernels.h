/* Loops over contiguous elements. kernels.c is built once for each instruction set. */
#pragma once

#include "formulas/list.h"
#include "formulas/random.h"

enum { VECTOR_BYTES = 64 };

/* `count` elements fill whole vectors, so that every element gets the same instructions, and
 * with them the same rounding, wherever it lies. `out` may be x or y. */
typedef void map_kernel(void *out, const void *x, const void *y, int64_t count);
typedef void convert_kernel(void *to, const void *from, int64_t count);

/* Results so far: values in the wide type and, for argmax and argmin, their positions. */
struct partials {
    void *values;
    int64_t *positions;
};

struct reduce_kernels {
    void (*start)(struct partials partials, int64_t count);
    /* `count` elements, from this position on, into the first result. */
    void (*along)(struct partials partials, const void *x, int64_t count, int64_t position);
    /* One element, at this position, into each of `count` results. */
    void (*across)(struct partials partials, const void *x, int64_t count, int64_t position);
    void (*merge)(struct partials partials, struct partials later, int64_t count);
};

struct typed_kernels {
    map_kernel *map[FORMULA_END];
    struct reduce_kernels reduce[REDUCE_MEAN];
};

struct kernels {
    const struct typed_kernels *typed[DTYPE_END]; /* for the compute types */
    convert_kernel *const *convert[DTYPE_END];    /* [to][from] */
    /* Fills whole vectors. */
    void (*random)(const struct random_stream *stream, double *out, int64_t first, int64_t count);
};

extern const struct kernels kernels_sse2, kernels_avx2, kernels_avx512;
/* The best of those for this processor. */
extern const struct kernels *kernels;
