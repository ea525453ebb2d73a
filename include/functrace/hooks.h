/* How an array runtime reports to the tracer (libfunctrace-hooks). libfunctrace is one client;
 * a runtime with its own pool can be another, without linking libfunctrace.
 *
 * Every function is thread-safe and works at every level. Those that fail set ftr_last_error. */
#ifndef FUNCTRACE_HOOKS_H
#define FUNCTRACE_HOOKS_H

#include <functrace/tracer.h>

/* ---- Starting ------------------------------------------------------------------------------*/

typedef struct {
    bool recording; /* false at level off: the op, access and transfer hooks may be skipped */
    bool delete_special, delete_shape_info; /* false: the client keeps that memory for ever */
} ftr_hook_settings;

/* Fixes the options and returns what follows from them. Any hook starts the tracer as well. */
FTR_API const ftr_hook_settings *ftr_hook_start(void);
/* Leaves the frames of the module that holds `address` out of reports. Call it before that
 * module's first hook, and never unload the module. */
FTR_API void ftr_hook_hide_module(const void *address);

/* Rises with each failure on this thread, to tell whether a kernel explained its own. */
FTR_API uint64_t ftr_hook_failure_count(void);

/* ---- Interned values -----------------------------------------------------------------------
 * Equal values get equal numbers, which last as long as the process. 0 means unknown, and is all
 * that comes back when nothing is recorded. Names and layouts take a lock, so keep the numbers. */

FTR_API uint32_t ftr_hook_name(const char *text);
/* Strides count elements; NULL means row-major. */
FTR_API uint32_t ftr_hook_layout(ftr_dtype dtype, int rank, const int64_t *shape,
                                 const int64_t *strides);
/* The caller's stack, to share between the hooks of one call. */
FTR_API uint32_t ftr_hook_stack(void);

/* ---- Buffers and views ---------------------------------------------------------------------
 * An array either owns a buffer or views another's. An entry stays valid while its id is live,
 * while it is pinned and, for an owner, while a view of it is. */

enum {
    FTR_HOOK_ALLOCATE = 1 << 0, /* the tracer supplies the host memory, 64-byte aligned */
    FTR_HOOK_BORROWED = 1 << 1, /* someone else's memory, which the byte totals leave out */
    FTR_HOOK_CONSTANT = 1 << 2  /* never a leak */
};

#define FTR_HOOK_CLIENT_WORDS 3

/* The part of a registry record that clients see. They write only `client`. */
typedef struct ftr_hook_entry {
    ftr_array array;
    struct ftr_hook_entry *owner; /* itself, unless this is a view */
    char *host;                   /* owners only: the buffer's start, or NULL */
    uint64_t bytes;               /* owners only */
    int64_t offset;               /* bytes from the buffer's start to the first element */
    uint32_t layout, flags;
    uint64_t client[FTR_HOOK_CLIENT_WORDS];
} ftr_hook_entry;

typedef struct {
    void *host;     /* buffers only; NULL with FTR_HOOK_ALLOCATE or for device memory */
    uint64_t bytes; /* buffers only */
    int64_t offset;
    uint32_t layout, flags;
    uint32_t stack; /* 0: the caller's */
    uint32_t op;    /* the name of the op that makes the array, or 0 */
    /* If not NULL, runs once as the entry stops being valid, on the thread that let go last. */
    void (*release)(ftr_hook_entry *entry);
    uint64_t client[FTR_HOOK_CLIENT_WORDS];
} ftr_hook_array;

/* These two give the array its id, and return NULL on failure. */
FTR_API ftr_hook_entry *ftr_hook_buffer_made(const ftr_hook_array *array);
FTR_API ftr_hook_entry *ftr_hook_view_made(ftr_hook_entry *base, const ftr_hook_array *array);
/* Gives host memory to an owner that was made with none. Calls for one owner must not overlap. */
FTR_API ftr_status ftr_hook_allocate_host(ftr_hook_entry *owner);
/* Ends an id; the buffer goes with its last array. Raises double-free. */
FTR_API ftr_status ftr_hook_freed(ftr_array array);

/* Keeps a live array's entry valid until ftr_hook_unpin, even if another thread frees it. Raises
 * use-after-free and returns NULL for a freed id. `op` is the name of the op that wants the
 * array, or 0. Id 0 gives NULL and leaves the last error alone. */
FTR_API ftr_hook_entry *ftr_hook_pin(ftr_array array, uint32_t op);
/* The same with no finding and no error. */
FTR_API ftr_hook_entry *ftr_hook_try_pin(ftr_array array);
FTR_API void ftr_hook_unpin(ftr_hook_entry *entry);

/* ---- Access and transfer -------------------------------------------------------------------*/

/* The first element's host address, to hand to the user. Where the tracer supplied the memory
 * and is checking, a store through the read pointer raises input-mutated. */
FTR_API const void *ftr_hook_read(ftr_hook_entry *entry);
FTR_API void *ftr_hook_write(ftr_hook_entry *entry);
FTR_API void ftr_hook_transfer(ftr_hook_entry *entry, bool to_device, uint64_t bytes);

/* ---- Ops -----------------------------------------------------------------------------------*/

#define FTR_HOOK_MAX_NESTING 64

typedef struct {
    ftr_hook_entry *entry;
    void *data;   /* the first element; ftr_hook_op_begin may put a guarded address here */
    bool updated; /* an input that the op is allowed to write */
} ftr_hook_operand;

typedef struct {
    uint32_t name;
    uint32_t stack; /* 0: the caller's */
    int inputs, outputs;
    ftr_hook_operand *operands; /* the inputs, then the outputs */
    bool keeps_no_pointers;     /* the kernel is known to use only the addresses it is given */
    /* Set when `data` are device addresses: waits for queued work, then copies to the host. */
    bool (*read_device)(void *context, void *host, const void *device, size_t bytes);
    void *context;
} ftr_hook_op;

/* Give the kernel the addresses that this leaves in `operands`. If it returns FTR_OK, call
 * ftr_hook_op_end on the same thread while the entries are still valid. Ops may nest. */
FTR_API ftr_status ftr_hook_op_begin(const ftr_hook_op *op);
/* Returns the status of the first error finding raised during the op, or FTR_OK. */
FTR_API ftr_status ftr_hook_op_end(void);

/* Whether two operands share a byte; with b NULL, whether two elements of a do. Exact, except
 * that strides too tangled to settle in a million steps count as overlapping. */
FTR_API bool ftr_hook_overlap(const ftr_operand *a, const ftr_operand *b);

#endif
