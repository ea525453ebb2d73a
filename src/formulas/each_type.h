/* Includes the file that TEMPLATE names once for each type that arithmetic is done in, with:
 *   T, T_DTYPE, T_LOWEST, T_HIGHEST, T_IS_FLOAT, IS_NAN(x)
 *   W         the type that T accumulates in
 *   WRAPS     the type that adds and multiplies T without undefined overflow
 *   FN(name)  name with T's suffix
 *   MATH(f)   the C library's f for a float T */
#ifndef FN
#define PASTE_NOW(a, b) a##b
#define PASTE(a, b) PASTE_NOW(a, b)
#define ROW_COLUMN(column, row) column row
#define COLUMN_SUFFIX(suffix, ...) suffix
#define COLUMN_TYPE(suffix, type, ...) type
#define COLUMN_DTYPE(suffix, type, dtype, ...) dtype
#define COLUMN_WIDE(suffix, type, dtype, wide, ...) wide
#define COLUMN_LOWEST(suffix, type, dtype, wide, lowest, highest) lowest
#define COLUMN_HIGHEST(suffix, type, dtype, wide, lowest, highest) highest
#define FN(name) PASTE(name, ROW_COLUMN(COLUMN_SUFFIX, TYPE_ROW))
#define T ROW_COLUMN(COLUMN_TYPE, TYPE_ROW)
#define T_DTYPE ROW_COLUMN(COLUMN_DTYPE, TYPE_ROW)
#define W ROW_COLUMN(COLUMN_WIDE, TYPE_ROW)
#define T_LOWEST ROW_COLUMN(COLUMN_LOWEST, TYPE_ROW)
#define T_HIGHEST ROW_COLUMN(COLUMN_HIGHEST, TYPE_ROW)
/* X(dtype, suffix) for the same types. */
#define EACH_COMPUTE_TYPE(X)                                                                       \
    X(FTR_I8, _i8)                                                                                 \
    X(FTR_I16, _i16)                                                                               \
    X(FTR_I32, _i32)                                                                               \
    X(FTR_I64, _i64)                                                                               \
    X(FTR_U8, _u8)                                                                                 \
    X(FTR_U16, _u16)                                                                               \
    X(FTR_U32, _u32)                                                                               \
    X(FTR_U64, _u64)                                                                               \
    X(FTR_F32, _f32)                                                                               \
    X(FTR_F64, _f64)
#endif

#define T_IS_FLOAT 0
#define IS_NAN(x) false
#define WRAPS uint64_t
#define TYPE_ROW (_i8, int8_t, FTR_I8, int64_t, INT8_MIN, INT8_MAX)
#include TEMPLATE
#undef TYPE_ROW
#define TYPE_ROW (_i16, int16_t, FTR_I16, int64_t, INT16_MIN, INT16_MAX)
#include TEMPLATE
#undef TYPE_ROW
#define TYPE_ROW (_i32, int32_t, FTR_I32, int64_t, INT32_MIN, INT32_MAX)
#include TEMPLATE
#undef TYPE_ROW
#define TYPE_ROW (_i64, int64_t, FTR_I64, int64_t, INT64_MIN, INT64_MAX)
#include TEMPLATE
#undef TYPE_ROW
#define TYPE_ROW (_u8, uint8_t, FTR_U8, uint64_t, 0, UINT8_MAX)
#include TEMPLATE
#undef TYPE_ROW
#define TYPE_ROW (_u16, uint16_t, FTR_U16, uint64_t, 0, UINT16_MAX)
#include TEMPLATE
#undef TYPE_ROW
#define TYPE_ROW (_u32, uint32_t, FTR_U32, uint64_t, 0, UINT32_MAX)
#include TEMPLATE
#undef TYPE_ROW
#define TYPE_ROW (_u64, uint64_t, FTR_U64, uint64_t, 0, UINT64_MAX)
#include TEMPLATE
#undef TYPE_ROW
#undef T_IS_FLOAT
#undef IS_NAN
#undef WRAPS

#define T_IS_FLOAT 1
#define IS_NAN(x) ((x) != (x))
#define WRAPS T
#define MATH(function) function##f
#define TYPE_ROW (_f32, float, FTR_F32, double, -INFINITY, INFINITY)
#include TEMPLATE
#undef TYPE_ROW
#undef MATH
#define MATH(function) function
#define TYPE_ROW (_f64, double, FTR_F64, double, -INFINITY, INFINITY)
#include TEMPLATE
#undef TYPE_ROW
#undef MATH
#undef T_IS_FLOAT
#undef IS_NAN
#undef WRAPS
#undef TEMPLATE
