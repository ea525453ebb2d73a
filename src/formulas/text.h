/* Elements and shapes as text. Host only. */
#pragma once

#include "formulas/convert.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { ELEMENT_TEXT_SIZE = 32, SHAPE_TEXT_SIZE = FTR_MAX_RANK * 22 + 3 };

/* Floats get the fewest digits that read back as the same element. */
static inline char *element_text(char text[ELEMENT_TEXT_SIZE], ftr_dtype dtype, const void *at) {
    union element original = {0}, read_back = {0};
    memcpy(&original, at, (size_t)dtype_size(dtype));
    struct scalar value = scalar_load(dtype, &original);
    if (dtype == FTR_BOOL) {
        snprintf(text, ELEMENT_TEXT_SIZE, "%s", value.integer ? "true" : "false");
    } else if (!dtype_is_float(dtype)) {
        snprintf(text, ELEMENT_TEXT_SIZE, dtype_is_signed(dtype) ? "%" PRId64 : "%" PRIu64,
                 value.integer);
    } else if (isnan(scalar_double(value))) { /* printf would show its sign, which means nothing */
        snprintf(text, ELEMENT_TEXT_SIZE, "nan");
    } else {
        double real = scalar_double(value);
        for (int digits = 1; digits <= 17; digits++) {
            snprintf(text, ELEMENT_TEXT_SIZE, "%.*g", digits, real);
            double parsed = strtod(text, NULL);
            convert_element(dtype, &read_back, FTR_F64, &parsed);
            bool needless_exponent = strchr(text, '+') && fabs(real) < 1e9; /* 1e+02 for 100 */
            if (!needless_exponent && memcmp(&original, &read_back, (size_t)dtype_size(dtype)) == 0)
                break;
        }
    }
    return text;
}

static inline char *shape_text(char text[SHAPE_TEXT_SIZE], int rank, const int64_t *sizes) {
    char *end = stpcpy(text, "[");
    for (int axis = 0; axis < rank; axis++)
        end += sprintf(end, "%s%" PRId64, axis ? ", " : "", sizes[axis]);
    stpcpy(end, "]");
    return text;
}

/* The text lasts to the end of the enclosing block. */
#define SHAPE_TEXT(rank, sizes) shape_text((char[SHAPE_TEXT_SIZE]){0}, rank, sizes)
