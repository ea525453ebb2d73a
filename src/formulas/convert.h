/* Conversions between dtypes. Floats round to nearest even. A float becomes an integer by
 * truncation, saturating at the type's ends, and NaN becomes 0. Integers wrap. */
#pragma once

#include "formulas/dtype.h"

#include <math.h>
#include <string.h>

FORMULA uint32_t bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

FORMULA float float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

FORMULA float float_of_f16(uint16_t half) {
    uint32_t magnitude = half & 0x7FFFU;
    uint32_t normal = (magnitude << 13) + ((127U - 15U) << 23);
    uint32_t subnormal = bits_of_float((float)(int32_t)magnitude * 0x1p-24F);
    uint32_t bits = magnitude < 0x400U ? subnormal : normal;
    bits = magnitude >= 0x7C00U ? bits | 0x7F800000U : bits;
    return float_of_bits(bits | (uint32_t)(half & 0x8000U) << 16);
}

FORMULA uint16_t f16_of_float(float value) {
    uint32_t bits = bits_of_float(value), magnitude = bits & 0x7FFFFFFFU;
    uint32_t rebiased = magnitude - ((127U - 15U) << 23);
    uint32_t normal = (rebiased + 0xFFFU + (rebiased >> 13 & 1U)) >> 13;
    /* Floats in [0.5, 1) are 2^-24 apart, as subnormal halves are, so the addition rounds. */
    uint32_t subnormal = bits_of_float(float_of_bits(magnitude) + 0.5F) - bits_of_float(0.5F);
    uint32_t half = magnitude < bits_of_float(0x1p-14F) ? subnormal : normal;
    half = magnitude >= bits_of_float(65536.0F) ? 0x7C00U : half;
    half = magnitude > 0x7F800000U ? 0x7E00U : half;
    return (uint16_t)(half | (bits >> 16 & 0x8000U));
}

FORMULA uint16_t bf16_of_float(float value) {
    uint32_t bits = bits_of_float(value);
    uint32_t rounded = (bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16;
    return (uint16_t)((bits & 0x7FFFFFFFU) > 0x7F800000U ? bits >> 16 | 0x40U : rounded);
}

/* Rounds to odd, after which a second rounding to 16 bits gives what a single one would. */
FORMULA float float_rounded_to_odd(double value) {
    float nearest = (float)value;
    uint32_t bits = bits_of_float(nearest) - (fabs((double)nearest) > fabs(value));
    return float_of_bits(bits | ((double)nearest != value));
}

/* An element of any dtype. With constant dtypes the compiler keeps only the field in use. */
struct scalar {
    ftr_dtype kind; /* which field: FTR_I64, FTR_U64 (in `integer`), FTR_F32 or FTR_F64 */
    int64_t integer;
    float single;
    double real;
};

FORMULA struct scalar scalar_load(ftr_dtype dtype, const void *at) {
    struct scalar value = {dtype_wide(dtype), 0, 0, 0};
    if (dtype_compute(dtype) == FTR_F32)
        value.kind = FTR_F32;
    /* clang-format off */
    switch (dtype) {
    case FTR_BOOL: value.integer = *(const uint8_t *)at != 0; break;
    case FTR_I8:   value.integer = (int64_t) *(const int8_t *)at; break;
    case FTR_I16:  value.integer = *(const int16_t *)at; break;
    case FTR_I32:  value.integer = *(const int32_t *)at; break;
    case FTR_U8:   value.integer = *(const uint8_t *)at; break;
    case FTR_U16:  value.integer = *(const uint16_t *)at; break;
    case FTR_U32:  value.integer = *(const uint32_t *)at; break;
    case FTR_I64:
    case FTR_U64:  value.integer = *(const int64_t *)at; break;
    case FTR_F16:  value.single = float_of_f16(*(const uint16_t *)at); break;
    case FTR_BF16: value.single = float_of_bits((uint32_t) *(const uint16_t *)at << 16); break;
    case FTR_F32:  value.single = *(const float *)at; break;
    case FTR_F64:  value.real = *(const double *)at; break;
    }
    /* clang-format on */
    return value;
}

FORMULA double scalar_double(struct scalar value) {
    return value.kind == FTR_F64   ? value.real
           : value.kind == FTR_F32 ? (double)value.single
           : value.kind == FTR_I64 ? (double)value.integer
                                   : (double)(uint64_t)value.integer;
}

FORMULA float scalar_float(struct scalar value) {
    return value.kind == FTR_F32   ? value.single
           : value.kind == FTR_F64 ? (float)value.real
           : value.kind == FTR_I64 ? (float)value.integer
                                   : (float)(uint64_t)value.integer;
}

FORMULA float scalar_for_half(struct scalar value) {
    return value.kind == FTR_F32 ? value.single : float_rounded_to_odd(scalar_double(value));
}

FORMULA int64_t scalar_signed(struct scalar value, int64_t most) {
    if (!dtype_is_float(value.kind))
        return value.integer;
    double real = scalar_double(value);
    return real >= (double)most          ? most
           : real <= (double)(-most - 1) ? -most - 1
           : real != real                ? 0
                                         : (int64_t)real;
}

FORMULA uint64_t scalar_unsigned(struct scalar value, uint64_t most) {
    if (!dtype_is_float(value.kind))
        return (uint64_t)value.integer;
    double real = scalar_double(value);
    return real >= (double)most ? most : real > 0 ? (uint64_t)real : 0;
}

FORMULA bool scalar_truth(struct scalar value) {
    return dtype_is_float(value.kind) ? scalar_double(value) != 0 : value.integer != 0;
}

FORMULA void scalar_store(ftr_dtype dtype, void *at, struct scalar value) {
    /* clang-format off */
    switch (dtype) {
    case FTR_BOOL: *(uint8_t *)at = scalar_truth(value); break;
    case FTR_I8:   *(int8_t *)at = (int8_t)scalar_signed(value, INT8_MAX); break;
    case FTR_I16:  *(int16_t *)at = (int16_t)scalar_signed(value, INT16_MAX); break;
    case FTR_I32:  *(int32_t *)at = (int32_t)scalar_signed(value, INT32_MAX); break;
    case FTR_I64:  *(int64_t *)at = scalar_signed(value, INT64_MAX); break;
    case FTR_U8:   *(uint8_t *)at = (uint8_t)scalar_unsigned(value, UINT8_MAX); break;
    case FTR_U16:  *(uint16_t *)at = (uint16_t)scalar_unsigned(value, UINT16_MAX); break;
    case FTR_U32:  *(uint32_t *)at = (uint32_t)scalar_unsigned(value, UINT32_MAX); break;
    case FTR_U64:  *(int64_t *)at = (int64_t)scalar_unsigned(value, UINT64_MAX); break;
    case FTR_F16:  *(uint16_t *)at = f16_of_float(scalar_for_half(value)); break;
    case FTR_BF16: *(uint16_t *)at = bf16_of_float(scalar_for_half(value)); break;
    case FTR_F32:  *(float *)at = scalar_float(value); break;
    case FTR_F64:  *(double *)at = scalar_double(value); break;
    }
    /* clang-format on */
}

FORMULA void convert_element(ftr_dtype to, void *target, ftr_dtype from, const void *source) {
    scalar_store(to, target, scalar_load(from, source));
}

/* Room for one element of any dtype. */
union element {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    int64_t i64;
    float f32;
    double f64;
};
