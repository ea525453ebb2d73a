/* Kernels take contiguous elements of one type. Operands that are strided, broadcast or of
 * another dtype pass through a small buffer, a stretch of the loop at a time. */
#pragma once

#include "cpu/kernels.h"
#include "device/loop.h"

enum { STAGE_ELEMENTS = 512 };

struct stage {
    _Alignas(VECTOR_BYTES) int64_t words[STAGE_ELEMENTS];
};

/* Positions [start, start + count) of one operand, whose first element is at `base`. */
struct stretch {
    const struct loop *loop;
    int operand;
    char *base;
    int64_t start, count;
};

static inline int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* How many positions from `start` to take at once: long rows one by one, short ones together. */
int64_t stretch_length(const struct loop *loop, int64_t start, int64_t end);
/* Where the stretch is, if it is contiguous and of this dtype already; else NULL. */
void *stretch_in_place(const struct stretch *stretch, ftr_dtype dtype);
/* The stretch as contiguous elements: in place if it can be, else in `stage`. */
const void *stretch_read(const struct stretch *stretch, ftr_dtype dtype, struct stage *stage);
void stretch_write(const struct stretch *stretch, ftr_dtype dtype, const void *elements);
void copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t count,
                  int64_t size);
