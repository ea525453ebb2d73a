/* functrace: n-dimensional arrays whose lives are traced and checked.
 *
 * Every function is thread-safe. A function that makes an array returns id 0 on failure; given
 * id 0 it returns id 0 and leaves the last error alone. Failure, steps, scopes, labels, queries
 * and options are in <functrace/tracer.h>, which this header includes. */
#ifndef FUNCTRACE_H
#define FUNCTRACE_H

#include <functrace/tracer.h>
#include <stdio.h>

/* ---- Making and freeing arrays -------------------------------------------------------------
 * The caller frees every array and view, unless a workspace does. Shapes are copied. */

/* On the host, row-major, unwritten. */
FTR_API ftr_array ftr_array_new(ftr_dtype dtype, int rank, const int64_t *shape);
/* A copy of row-major `data`. */
FTR_API ftr_array ftr_array_from(const void *data, ftr_dtype dtype, int rank, const int64_t *shape);
/* The same, but it cannot be written, belongs to no workspace and is never a leak. Freeing it
 * while an op or a view uses it gives FTR_IN_USE. */
FTR_API ftr_array ftr_array_constant(const void *data, ftr_dtype dtype, int rank,
                                     const int64_t *shape);
/* Rank 0, holding `value` converted as by the cast op. */
FTR_API ftr_array ftr_array_scalar(ftr_dtype dtype, double value);
/* The memory stays the caller's, is uploaded afresh for each device op, and is current when a
 * call returns. `data` is the first element and must be aligned for the dtype. */
FTR_API ftr_array ftr_array_wrap(void *data, ftr_dtype dtype, int rank, const int64_t *shape);
FTR_API ftr_array ftr_array_wrap_strided(void *data, ftr_dtype dtype, int rank,
                                         const int64_t *shape, const int64_t *strides);
/* The buffer goes with its last array or view. Id 0 is fine. */
FTR_API ftr_status ftr_array_free(ftr_array array);

/* ---- Views ---------------------------------------------------------------------------------
 * A view shares its base's buffer and never copies. Negative axes count from the end. */

/* As base[start:stop:step] in Python. INT64_MAX and INT64_MIN stand for the ends. */
FTR_API ftr_array ftr_array_slice(ftr_array base, int axis, int64_t start, int64_t stop,
                                  int64_t step);
/* `axes` lists each axis once; NULL reverses them. */
FTR_API ftr_array ftr_array_transpose(ftr_array base, const int *axes);
/* One size may be -1. Fails where the base's strides would need a copy. */
FTR_API ftr_array ftr_array_reshape(ftr_array base, int rank, const int64_t *shape);
FTR_API ftr_array ftr_array_broadcast(ftr_array base, int rank, const int64_t *shape);

/* ---- Elements ------------------------------------------------------------------------------
 * Pointers stay addressable until the buffer is freed. Ask for a write pointer again before
 * storing once an op has used the array, and for a read pointer again once an op has written it.
 * One element may have two addresses: never compare a read pointer with a write pointer, or
 * memmove between them. */

/* The first element on the host, current; NULL on failure. */
FTR_API const void *ftr_array_read(ftr_array array);
/* The same; the whole view now counts as written. */
FTR_API void *ftr_array_write(ftr_array array);
/* Fills in all but `data`. The shape and strides last until the array is freed. */
FTR_API ftr_status ftr_array_describe(ftr_array array, ftr_operand *description);
/* The dtype, shape and elements; the middle of an array of over 1,000 elements is left out. */
FTR_API ftr_status ftr_array_print(ftr_array array, FILE *stream);

/* ---- .npy files ----------------------------------------------------------------------------*/

typedef struct {
    int version; /* 1 to 3; 0 means 1 */
    bool column_major, big_endian;
} ftr_npy_format;

/* Row-major and in this machine's byte order, whatever the file's. */
FTR_API ftr_array ftr_npy_load(const char *path);
/* `format` may be NULL. A save that fails leaves an existing file as it was. */
FTR_API ftr_status ftr_npy_save(const char *path, ftr_array array,
                                const ftr_npy_format *format) FTR_MUST_CHECK;

/* ---- Workspaces ----------------------------------------------------------------------------
 * Workspaces nest on each thread. Closing one frees the arrays and views that this thread made
 * while it was the innermost, unless they are freed already. */

FTR_API ftr_status ftr_workspace_open(void);
FTR_API ftr_status ftr_workspace_close(void);
/* Moves an array out of its workspace, to the enclosing one or to the caller. Returns it. */
FTR_API ftr_array ftr_workspace_keep(ftr_array array);

/* ---- Devices -------------------------------------------------------------------------------
 * Data moves between a buffer's host and device copies when it must. Device ops are queued, so
 * a bad index in one surfaces at the next read or sync, naming its op. */

typedef enum ftr_device { FTR_CPU, FTR_SIM, FTR_CUDA } ftr_device;

/* Runs this thread's ops on "cpu" (as at first), "sim" or "cuda". */
FTR_API ftr_status ftr_device_use(const char *name) FTR_MUST_CHECK;
/* Waits for the work queued on this thread's device. */
FTR_API ftr_status ftr_device_sync(void);

/* ---- Attributes ----------------------------------------------------------------------------
 * A list of attributes is NULL, or ends at a NULL name. An integer also serves as a real, a
 * bool or a list of one. */

typedef enum ftr_attr_type {
    FTR_ATTR_INT = 1,
    FTR_ATTR_REAL,
    FTR_ATTR_BOOL,
    FTR_ATTR_INTS,
    FTR_ATTR_DTYPE
} ftr_attr_type;

/* This struct never changes size. */
typedef struct {
    const char *name;
    ftr_attr_type type;
    int count;       /* of `ints` */
    int64_t integer; /* an int, a bool or a dtype */
    double real;
    const int64_t *ints;
    uint64_t reserved[3];
} ftr_attr;

FTR_API ftr_attr ftr_attr_int(const char *name, int64_t value);
FTR_API ftr_attr ftr_attr_real(const char *name, double value);
FTR_API ftr_attr ftr_attr_bool(const char *name, bool value);
FTR_API ftr_attr ftr_attr_dtype(const char *name, ftr_dtype value);
/* `values` is not copied. */
FTR_API ftr_attr ftr_attr_ints(const char *name, int count, const int64_t *values);

#ifndef __cplusplus
/* ftr_sum(x, FTR_ATTRS(ftr_attr_int("axes", 0))) */
#define FTR_ATTRS(...) ((const ftr_attr[]){__VA_ARGS__, {.name = NULL}})
#endif

/* ---- Running ops ---------------------------------------------------------------------------
 * A call during which an error finding is raised gives that finding's status, and its outputs
 * are valid and the caller's all the same. A call that is refused, or whose kernel fails, leaves
 * nothing allocated. */

/* An output with id 0 is allocated; any other is written. Names ignore case and underscores. */
FTR_API ftr_status ftr_op_run(const char *name, const ftr_array *in, int in_count, ftr_array *out,
                              int out_count, const ftr_attr *attrs);

/* Each built-in op has a function ftr_NAME in one of these forms. `functrace ops` lists them. */
#define FTR_FORM_UNARY(name) ftr_array name(ftr_array x)
#define FTR_FORM_BINARY(name) ftr_array name(ftr_array x, ftr_array y)
#define FTR_FORM_UNARY_ATTRS(name) ftr_array name(ftr_array x, const ftr_attr *attrs)
#define FTR_FORM_BINARY_ATTRS(name) ftr_array name(ftr_array x, ftr_array y, const ftr_attr *attrs)
#define FTR_FORM_TWO_OUTPUTS(name)                                                                 \
    ftr_status name(ftr_array x, ftr_array *first, ftr_array *second, const ftr_attr *attrs)

#define FTR_OP(name, form, ...) FTR_API FTR_FORM_##form(ftr_##name);
#include <functrace/op_table.h>
#undef FTR_OP

/* ---- Your own ops --------------------------------------------------------------------------
 * They go through the same executor and checks as the built-in ones. */

#define FTR_MAX_OPERANDS 4096 /* inputs and outputs of one call */
#define FTR_MAX_ATTRS 16

#define FTR_DTYPE_BIT(dtype) (1U << (dtype))
#define FTR_SIGNED (0xFU << FTR_I8)
#define FTR_INTEGERS (0xFFU << FTR_I8)
#define FTR_FLOATS (0xFU << FTR_F16)
#define FTR_NUMBERS (FTR_INTEGERS | FTR_FLOATS)
#define FTR_ANY_DTYPE (FTR_NUMBERS | FTR_DTYPE_BIT(FTR_BOOL))

typedef struct ftr_op ftr_op;

/* Made by the executor, and valid until the kernel returns. */
typedef struct ftr_call {
    const ftr_op *op;
    const ftr_operand *in, *out;
    int in_count, out_count;
    const ftr_attr *attrs; /* each one that the op declares, in that order and with that type */
    ftr_device device;
    void *stream; /* the cudaStream_t that a CUDA kernel must queue its work on */
} ftr_call;

typedef ftr_status (*ftr_kernel)(const ftr_call *call);

/* With its other fields zero, an op takes FTR_F32 in any layout, writes no input, allows no
 * overlap, and gives outputs of the first input's shape and dtype. */
struct ftr_op {
    const char *name;
    int inputs, outputs;
    ftr_kernel cpu;
    ftr_kernel sim, cuda; /* given device addresses; without one, `cpu` runs on the host copies */
    /* Calls ftr_call_output for each output. Operands have no `data` yet. */
    ftr_kernel shape_rule;
    const ftr_attr *attrs; /* names, types and defaults */
    int optional_inputs;   /* how many more than `inputs` may follow */
    uint32_t dtypes;       /* FTR_DTYPE_BIT of each one that inputs may have */
    uint32_t index_inputs; /* bit i: input i takes any integer dtype instead */
    uint32_t updates;      /* bit i: the op writes input i */
    bool mixed_dtypes;     /* inputs may differ in dtype */
    bool in_place;         /* an output may be the very same elements as an input */
    bool dense_only;       /* other layouts are refused */
    bool pure; /* running it twice on the same inputs does no harm, and gives the same */
    bool makes_infinities;    /* on purpose */
    bool has_workers;         /* its kernel has other threads call this library on its outputs */
    uint32_t partial_inputs;  /* bit i: it need not read all of input i, or any */
    uint32_t partial_outputs; /* bit i: it may read output i, or write only part of it */
    const char *summary;
    void *context; /* yours */
};

/* The descriptor, its strings and its attributes are copied. */
#define ftr_op_register(...) ftr_op_register_sized(__VA_ARGS__, sizeof(ftr_op))
FTR_API ftr_status ftr_op_register_sized(const ftr_op *op, size_t size);
/* The built-in ops, then the registered ones, then NULL. */
FTR_API const ftr_op *ftr_op_at(int index);

/* For shape rules: allocates output `index`, or checks the one that the caller supplied. */
FTR_API ftr_status ftr_call_output(const ftr_call *call, int index, ftr_dtype dtype, int rank,
                                   const int64_t *shape);
/* For kernels: a dense, unwritten array on the call's device, freed when the call ends. */
FTR_API ftr_status ftr_call_temporary(const ftr_call *call, ftr_dtype dtype, int rank,
                                      const int64_t *shape, ftr_operand *temporary);

#endif
