/* The types that the runtime and the tracer share. */
#ifndef FUNCTRACE_TYPES_H
#define FUNCTRACE_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define FTR_API extern "C" __attribute__((visibility("default")))
#else
#define FTR_API extern __attribute__((visibility("default")))
#endif
#define FTR_MUST_CHECK __attribute__((warn_unused_result))

#define FTR_MAX_RANK 32

/* Id 0 is no array. Ids stay under 2^53 and are never reused. */
typedef struct {
    uint64_t id;
} ftr_array;

typedef enum ftr_status {
    FTR_OK = 0,
    FTR_INVALID_ARGUMENT,
    FTR_BAD_ID,
    FTR_BAD_SHAPE,
    FTR_BAD_DTYPE,
    FTR_BAD_AXIS,
    FTR_BAD_INDEX,
    FTR_BAD_FILE,
    FTR_TOO_LARGE,
    FTR_OUT_OF_MEMORY,
    FTR_IO_ERROR,
    FTR_READ_ONLY,
    FTR_OVERLAP,
    FTR_UNKNOWN_OP,
    FTR_OP_FAILED,
    FTR_NO_DEVICE,
    FTR_DEVICE_ERROR,
    FTR_NOT_RECORDED,
    FTR_INPUT_MUTATED,
    FTR_USE_AFTER_FREE,
    FTR_DOUBLE_FREE,
    FTR_OUT_OF_BOUNDS,
    FTR_UNWRITTEN_OUTPUT,
    FTR_UNINITIALIZED_READ,
    FTR_STALE_COPY,
    FTR_RACE,
    FTR_NON_FINITE,
    FTR_IN_USE,
    FTR_MEMORY_LIMIT = FTR_OUT_OF_MEMORY /* so that every level gives the same status */
} ftr_status;

/* Traces store these numbers, so new dtypes go at the end. */
typedef enum ftr_dtype {
    FTR_BOOL = 1,
    FTR_I8,
    FTR_I16,
    FTR_I32,
    FTR_I64,
    FTR_U8,
    FTR_U16,
    FTR_U32,
    FTR_U64,
    FTR_F16,
    FTR_BF16,
    FTR_F32,
    FTR_F64
} ftr_dtype;

/* An array as a kernel sees it. This struct never changes size. */
typedef struct {
    void *data; /* the first element */
    ftr_dtype dtype;
    int rank;
    const int64_t *shape, *strides; /* strides count elements, and may be zero or negative */
    int64_t count;
    ftr_array array; /* for a kernel that calls other ops */
    bool dense;      /* row-major with no gaps: data[0] to data[count - 1] */
    uint8_t reserved[31];
} ftr_operand;

/* "f32", or NULL for a number that is no dtype. */
FTR_API const char *ftr_dtype_name(ftr_dtype dtype);
/* Bytes in one element, or 0 for a number that is no dtype. */
FTR_API size_t ftr_dtype_size(ftr_dtype dtype);

#endif
