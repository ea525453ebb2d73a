/* What a workload may say to the tracer and ask of it. Part of libfunctrace-hooks.
 * Every function is thread-safe, and none is needed to start or stop the library. */
#ifndef FUNCTRACE_TRACER_H
#define FUNCTRACE_TRACER_H

#include <functrace/types.h>

/* ---- Failure -------------------------------------------------------------------------------
 * Each thread keeps its last failure. A call that succeeds leaves it alone, so a sequence of
 * calls needs one test at its end. */

FTR_API ftr_status ftr_last_status(void);
/* The message, or "". It lasts until this thread's next failure. */
FTR_API const char *ftr_last_error(void);
FTR_API void ftr_clear_error(void);
/* Records a failure and returns its status. Kernels fail with this. */
FTR_API ftr_status ftr_fail(ftr_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));

/* ---- Naming the workload's parts -----------------------------------------------------------
 * Strings are copied. */

#define FTR_MAX_NAME 1023 /* bytes in a label, an op's name or a whole scope path */
#define FTR_MAX_SCOPES 128

/* Marks the end of one iteration. Steps are counted for the whole process, from 0. */
FTR_API void ftr_step(void);
/* Scopes nest on each thread, and show as "train/forward". */
FTR_API ftr_status ftr_scope_push(const char *name);
FTR_API ftr_status ftr_scope_pop(void);
/* Names an array in reports. Returns the array, with or without its label if that is refused. */
FTR_API ftr_array ftr_array_label(ftr_array array, const char *label);

/* ---- Asking the registry -------------------------------------------------------------------
 * These give FTR_NOT_RECORDED at level off. The pointers that they fill in last as long as the
 * process. */

typedef struct {
    ftr_array array;
    ftr_array owner; /* the array that made the buffer: this one, unless it is a view */
    bool live;
    ftr_dtype dtype;
    int rank;
    const int64_t *shape, *strides;
    uint64_t bytes;                 /* the whole buffer's */
    const char *label, *scope, *op; /* op made the array; each may be NULL */
    uint32_t step, thread;          /* where it was made; thread is the kernel's thread id */
    uint32_t created, freed;        /* stacks for ftr_stack_frames, or 0 */
    uint64_t reserved[6];
} ftr_record;

/* Finds a live array or, from level trace up, a recently freed one. Raises no finding. */
FTR_API ftr_status ftr_registry_lookup(ftr_array array, ftr_record *record);
/* Visits each live array until `visit` returns false. It may call any function of the library. */
FTR_API ftr_status ftr_registry_walk(bool (*visit)(const ftr_record *record, void *context),
                                     void *context);

typedef struct {
    const char *module; /* a path, or NULL for code outside every module */
    uint64_t offset;    /* as addr2line takes it */
} ftr_frame;

/* Fills in up to `capacity` frames, innermost first, and returns how many the stack has. */
FTR_API int ftr_stack_frames(uint32_t stack, ftr_frame *frames, int capacity);

/* Writes the report as it stands to a file descriptor. `format` is "text" or "json". */
FTR_API ftr_status ftr_report_now(int fd, const char *format);

/* ---- Options -------------------------------------------------------------------------------*/

typedef struct {
    const char *name;     /* for ftr_option_set, and the flag of `functrace run` */
    const char *variable; /* in the environment */
    const char *values, *preset, *help;
} ftr_option;

/* The options in turn, then NULL. */
FTR_API const ftr_option *ftr_option_at(int index);
/* Overrides the environment. Refused once the first array, op, step or scope has been seen. */
FTR_API ftr_status ftr_option_set(const char *name, const char *value);

#endif
