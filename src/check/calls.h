/* The ops in progress on each thread. The memory is the tracer's own, not the thread's stack,
 * because other threads read it. */
#pragma once

#include "check/region.h"
#include "check/witness.h"
#include "trace/thread.h"

/* An input that the op must not write. */
struct watched {
    struct record *record;
    int operand;
    struct elements elements; /* at the writable address */
    size_t alias_distance;    /* to the address that the kernel has; 0 if that is writable */

    /* Under trap_lock while the call is listed. */
    struct witness *witness;
    uint32_t written_at; /* where the kernel asked the library to write it, if it did */
    uint32_t history; /* of its buffer, counting only the reports that were not about this view */
    bool trapped;
    bool explained; /* a change to it is someone else's */
    bool shared;    /* a change to it may be another thread's op's */
};

enum finiteness { NOT_SCANNED, ALL_FINITE, NOT_FINITE };

struct operand {
    struct record *record;
    const struct layout *layout; /* NULL if it is unknown */
    char *first;                 /* writable */
    int32_t number;              /* as in a finding */
    uint16_t use;                /* FTR_HOOK_ flags */
    bool written;
    bool counted; /* among its buffer's users */
};

/* What the checks that read the data keep about an operand. Only its own thread uses this. */
struct contents {
    bool is_read;    /* it is written, and what it held before matters */
    bool is_strayed; /* the op stored outside it */
    bool has_moved;  /* a call inside the kernel has written its other copy, so this one is stale */
    enum finiteness before, after;
    struct tally unwritten_reads;
    struct neighbours *neighbours;

    bool is_filled, is_searched, is_second_run;
    bool is_spared; /* it is compared with `old` instead of being filled */
    uint64_t random;
    char *old;           /* NULL if it held nothing */
    uint64_t *survivors; /* a bit for each element, by rising address; NULL if there are none */
};

struct call {
    uint32_t op, stack, scope;
    uint64_t bytes; /* of its operands */
    bool keeps_no_pointers, pure, makes_infinities, has_workers;
    bool reads_data; /* the checks that do so are on, and can reach it */
    bool has_inner_op;
    bool inner_non_finite; /* an op inside this one has made or passed on such a value */
    ftr_status status;     /* of the first finding during the call */
    unsigned kinds;        /* a bit for each kind raised during it, suppressed or not */
    ftr_hook_device device;
    ftr_hook_details *details;
    __typeof__(((ftr_hook_op *)0)->parallel) parallel;

    /* Under trap_lock while the call is listed. */
    bool disturbed;        /* it has raced with another */
    struct finding *raced; /* the error that the other raised, for this one's status */

    int count; /* of inputs that are watched */
    int operand_count, input_count, capacity;
    struct watched *inputs;
    struct operand *operands;
    struct contents *contents; /* for each operand, if it reads data */
};

enum { RECENT_READS = 8 };

struct call_stack {
    /* The calls below this are listed. A thread changes it and then reads open_traps; a thread
     * that reads others' calls does the reverse, so one of them always sees the other. */
    _Atomic int depth;
    /* The arrays whose read pointers this thread asked for last, to explain a store. */
    uint64_t recent_reads[RECENT_READS];
    unsigned read_count;
    unsigned first_alias; /* differs between threads, to tell whose op a worker belongs to */
    uint64_t random_state;
    struct call calls[FTR_HOOK_MAX_NESTING];
};

/* The outermost of the tracer's locks. */
extern pthread_mutex_t trap_lock;
/* While this is not 0, each hook looks for unfinished business under that lock. */
extern _Atomic int open_traps;

/* Between these, no listed call of any thread ends. */
static inline void calls_freeze(void) {
    pthread_mutex_lock(&trap_lock);
    open_traps++;
}

static inline void calls_thaw(void) {
    open_traps--;
    pthread_mutex_unlock(&trap_lock);
}

static inline int call_depth(const struct call_stack *stack) {
    return atomic_load_explicit(&stack->depth, memory_order_relaxed);
}

/* For the thread itself. NULL outside every op. */
static inline struct call *innermost_call(const struct thread *thread) {
    struct call_stack *stack = thread ? thread->calls : NULL;
    return stack && call_depth(stack) ? &stack->calls[call_depth(stack) - 1] : NULL;
}

static inline void call_note_status(struct call *call, ftr_status status) {
    if (call && call->status == FTR_OK)
        call->status = status;
}

/* Walks the listed calls of all threads, each thread's innermost first. Begin with it zeroed. */
struct call_cursor {
    struct thread *thread;
    int depth;
};

static inline struct call *next_call(struct call_cursor *at) {
    while (!at->depth) {
        if (!(at->thread = at->thread ? at->thread->next : all_threads))
            return NULL;
        struct call_stack *stack = at->thread->calls;
        at->depth = stack ? stack->depth : 0;
    }
    return &at->thread->calls->calls[--at->depth];
}

static inline int32_t operand_number(const ftr_hook_op *op, int index) {
    return index < op->inputs ? index : index - op->inputs + OPERAND_OUTPUT;
}

static inline struct contents *contents_of(const struct call *call, const struct operand *operand) {
    return &call->contents[operand - call->operands];
}

static inline bool is_on_device(const struct call *call) {
    return call->device.read != NULL;
}

/* Where the operand's buffer begins, on the host or the device. */
static inline char *block_of(const struct operand *operand) {
    return operand->first - operand->record->entry.offset;
}

static inline bool has_history(const struct record *owner, uint32_t bits) {
    return atomic_load_explicit(&owner->history, memory_order_relaxed) & bits;
}

static inline void add_history(struct record *owner, uint32_t bits) {
    if (~atomic_load_explicit(&owner->history, memory_order_relaxed) & bits)
        owner->history |= bits;
}

/* Starts a finding about one operand of a call. */
void finding_begin_in(struct finding *finding, enum finding_kind kind, const struct thread *thread,
                      const struct call *call, const struct operand *operand);
/* Names the call, if it is not NULL, as where the finding happened. */
void finding_set_call(struct finding *finding, const struct call *call);
/* Raises a finding on this thread. An error becomes the status of `call`, which may be NULL, and
 * the last failure, unless that call has had one; its status is returned. */
ftr_status finding_announce(struct thread *thread, struct call *call, struct finding *finding);
/* The same, for one that has been raised. */
ftr_status finding_conclude(struct thread *thread, struct call *call,
                            const struct finding *finding);
