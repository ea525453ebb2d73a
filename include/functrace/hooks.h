/* How an array runtime reports to the tracer (libfunctrace-hooks). libfunctrace is one client;
 * a runtime with its own pool can be another, without linking libfunctrace.
 *
 * Every function is thread-safe and works at every level. Those that fail set ftr_last_error. */
#ifndef FUNCTRACE_HOOKS_H
#define FUNCTRACE_HOOKS_H

#include <functrace/tracer.h>

/* ---- Starting ------------------------------------------------------------------------------*/

typedef struct {
    bool recording;     /* false at level off: the op, access and transfer hooks may be skipped */
    bool wants_details; /* ops should come with ftr_hook_details, for one of the reasons below */
    bool logs_attributes;
    /* Unless it is 0, only this call of this op is saved, and the client says when it comes. */
    uint64_t chosen_call;
    const char *chosen_op;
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

/* A copy of a layout's shape and then its strides, in which a store raises input-mutated. */
typedef struct {
    const int64_t *sizes;
} ftr_hook_shape;

/* NULL if that check is off or there is nothing to guard. */
FTR_API ftr_hook_shape *ftr_hook_shape_made(uint32_t layout);
FTR_API void ftr_hook_shape_freed(ftr_hook_shape *shape);

/* ---- Buffers and views ---------------------------------------------------------------------
 * An array either owns a buffer or views another's. An entry stays valid while its id is live,
 * while it is pinned and, for an owner, while a view of it is. */

enum {
    FTR_HOOK_ALLOCATE = 1 << 0,  /* the tracer supplies the host memory, 64-byte aligned */
    FTR_HOOK_BORROWED = 1 << 1,  /* someone else's memory, which the byte totals leave out */
    FTR_HOOK_CONSTANT = 1 << 2,  /* never a leak, and not freed while a view or a pin holds it */
    FTR_HOOK_UNWRITTEN = 1 << 3, /* its elements count as unwritten until an op or a write hook */
    FTR_HOOK_KEEP_SHAPE = 1 << 4 /* set before `release` if the shape record is to stay for ever */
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
/* Gets an owner's copy on a device from `allocate`, within the device limit. With `allocate` NULL
 * the tracer supplies host memory, with red zones, for a device that is simulated. */
FTR_API ftr_status ftr_hook_allocate_special(ftr_hook_entry *owner,
                                             ftr_status (*allocate)(void **memory, size_t bytes),
                                             uint32_t op, void **memory);
/* Call it from `release`. It gives the memory to `give_back`, unless a delete guard keeps it. */
FTR_API void ftr_hook_free_special(ftr_hook_entry *owner, void (*give_back)(void *memory),
                                   void *memory);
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

typedef enum {
    FTR_HOOK_HOST_CURRENT,
    FTR_HOOK_BOTH_CURRENT,
    FTR_HOOK_DEVICE_CURRENT
} ftr_hook_copies;

/* Says which copies of the buffer are current; `op` made it so by writing `entry`. Pointers that
 * were handed out then raise stale-copy, so say FTR_HOOK_HOST_CURRENT before you download.
 * Calls for one buffer must not overlap. */
FTR_API void ftr_hook_current(ftr_hook_entry *entry, ftr_hook_copies copies, uint32_t op);
/* The access and op hooks raise race. A client that is about to wait for another thread's op, and
 * so would get to them too late, calls this first. */
FTR_API ftr_status ftr_hook_expect(ftr_hook_entry *entry, bool writing, uint32_t op);

/* ---- Reproducers ---------------------------------------------------------------------------
 * Before an op, the client copies its call into files in memory. The tracer writes them to a new
 * folder if the op raises a finding or crashes. */

typedef struct {
    char name[24];
    char *bytes;
    size_t size;
} ftr_hook_file;

/* The client's, until its op ends. Any part may be left zero. */
typedef struct {
    char *attributes; /* in words, for the log */
    int file_count;
    ftr_hook_file *files;
    const char *failure; /* why the files could not be made, to be told if they are wanted */
    bool saved;          /* the tracer's */
} ftr_hook_details;

/* Whether a finding in the next op would be saved. */
FTR_API bool ftr_hook_wants_reproducer(void);
/* Writes the files now, for the op with that name. A failure is told on standard error. */
FTR_API void ftr_hook_save_reproducer(ftr_hook_details *details, uint32_t op);
/* NULL if it has none. */
FTR_API const char *ftr_hook_label(const ftr_hook_entry *entry);
/* False if all of the buffer is written. Else sets bit i if element `first` + i is unwritten. */
FTR_API bool ftr_hook_unwritten(const ftr_hook_entry *owner, int64_t first, int64_t count,
                                uint8_t *bits);

/* ---- Ops -----------------------------------------------------------------------------------*/

#define FTR_HOOK_MAX_NESTING 64

enum {
    FTR_HOOK_UPDATED = 1 << 0, /* an input that the op is allowed to write */
    /* An input that the op need not read all of; an output that it may read, or write part of. */
    FTR_HOOK_PARTIAL = 1 << 1,
    FTR_HOOK_FRESH = 1 << 2, /* an output that was made for this call */
    /* Set by ftr_hook_op_begin on a partial input that has unwritten elements. */
    FTR_HOOK_TELL_READS = 1 << 3
};

typedef struct {
    ftr_hook_entry *entry;
    void *data;   /* the first element; ftr_hook_op_begin may put a guarded address here */
    uint32_t use; /* those flags */
} ftr_hook_operand;

typedef struct {
    /* Waits for queued work, then copies to the host. */
    ftr_status (*read)(void *host, const void *device, size_t bytes);
    /* Only for memory that the tracer supplied, which it then checks in place: waits likewise. */
    void (*wait)(void);
} ftr_hook_device;

typedef void ftr_hook_work(const void *context, int64_t start, int64_t end);

typedef struct {
    uint32_t name;
    uint32_t stack; /* 0: the caller's */
    int inputs, outputs;
    ftr_hook_operand *operands; /* the inputs, then the outputs */
    bool keeps_no_pointers;     /* the kernel is known to use only the addresses it is given */
    bool pure, makes_infinities, has_workers; /* as in ftr_op */
    ftr_hook_device device;                   /* set when `data` are device addresses */
    /* May be NULL. Runs `work` over [0, count), in ranges that begin at multiples of `grain`, on
     * the threads that the kernel would use for `bytes` of output. */
    void (*parallel)(int64_t count, int64_t grain, int64_t bytes, ftr_hook_work *work,
                     const void *context);
    ftr_hook_details *details; /* may be NULL */
} ftr_hook_op;

/* Give the kernel the addresses that this leaves in `operands`. If it returns FTR_OK, call
 * ftr_hook_op_end on the same thread while the entries are still valid. Ops may nest. */
FTR_API ftr_status ftr_hook_op_begin(const ftr_hook_op *op);
/* For an input with FTR_HOOK_TELL_READS: the kernel read the element this many bytes from `data`.
 */
FTR_API void ftr_hook_op_read(int input, int64_t offset);
/* After a pure kernel has succeeded. If true, run it once more before ftr_hook_op_end. */
FTR_API bool ftr_hook_op_again(void);
/* Returns the status of the first error finding raised during the op, or FTR_OK. */
FTR_API ftr_status ftr_hook_op_end(bool kernel_succeeded);

/* Whether two operands share a byte; with b NULL, whether two elements of a do. Exact, except
 * that strides too tangled to settle in a million steps count as overlapping. */
FTR_API bool ftr_hook_overlap(const ftr_operand *a, const ftr_operand *b);
/* Raises overlap for an op that you refuse to run, since operand `written` shares elements with
 * operand `other` or, if that is -1, with itself. It needs no `data`. */
FTR_API void ftr_hook_op_overlaps(const ftr_hook_op *op, int written, int other);

#endif
