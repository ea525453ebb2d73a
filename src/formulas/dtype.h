/* Facts about dtypes. */
#pragma once

#include "formulas/hints.h"

#include <functrace/types.h>

#define EACH_DTYPE(X)                                                                              \
    X(FTR_BOOL, bool, 1)                                                                           \
    X(FTR_I8, i8, 1)                                                                               \
    X(FTR_I16, i16, 2)                                                                             \
    X(FTR_I32, i32, 4)                                                                             \
    X(FTR_I64, i64, 8)                                                                             \
    X(FTR_U8, u8, 1)                                                                               \
    X(FTR_U16, u16, 2)                                                                             \
    X(FTR_U32, u32, 4)                                                                             \
    X(FTR_U64, u64, 8)                                                                             \
    X(FTR_F16, f16, 2)                                                                             \
    X(FTR_BF16, bf16, 2)                                                                           \
    X(FTR_F32, f32, 4)                                                                             \
    X(FTR_F64, f64, 8)

enum { DTYPE_END = FTR_F64 + 1 };

FORMULA bool dtype_is_valid(ftr_dtype dtype) {
    return (unsigned)dtype - FTR_BOOL <= FTR_F64 - FTR_BOOL;
}

/* The dtype must be valid. One hexadecimal digit a dtype keeps this free of loads. */
FORMULA int64_t dtype_size(ftr_dtype dtype) {
#define DIGIT(dtype, name, size) | (uint64_t)(size) << 4 * (dtype)
    return (int64_t)((0 EACH_DTYPE(DIGIT)) >> 4 * dtype & 15);
#undef DIGIT
}

FORMULA bool dtype_is_float(ftr_dtype dtype) {
    return dtype >= FTR_F16;
}

FORMULA bool dtype_is_signed(ftr_dtype dtype) {
    return dtype >= FTR_I8 && dtype <= FTR_I64;
}

/* The type that arithmetic on this dtype is done in. It holds every value exactly. */
FORMULA ftr_dtype dtype_compute(ftr_dtype dtype) {
    return dtype == FTR_F16 || dtype == FTR_BF16 ? FTR_F32 : dtype == FTR_BOOL ? FTR_U8 : dtype;
}

/* The type that sums and products accumulate in. */
FORMULA ftr_dtype dtype_wide(ftr_dtype dtype) {
    return dtype_is_float(dtype) ? FTR_F64 : dtype_is_signed(dtype) ? FTR_I64 : FTR_U64;
}

static inline const char *dtype_name(ftr_dtype dtype) {
    switch (dtype) {
#define CASE(dtype, name, size)                                                                    \
    case dtype:                                                                                    \
        return #name;
        EACH_DTYPE(CASE)
#undef CASE
    }
    return NULL;
}
