/* One op call on its way through the executor. */
#pragma once

#include "array/array.h"
#include "ops/catalog.h"

enum {
    SLOT_PINNED = 1,
    SLOT_MADE = 2,    /* an output that the executor allocated */
    SLOT_SHAPED = 4,  /* an output that the shape rule has dealt with */
    SLOT_WRITTEN = 8, /* a supplied output, or an input that the op updates */
    SLOT_HOST_WRITER = 16,
    SLOT_WRITE_BACK = 32
};

enum { MAX_TEMPORARIES = 64 };

struct execution {
    ftr_call call; /* first, so that a kernel's call leads back here */
    struct op *op;
    struct local *local;
    const struct backend *backend;
    uint32_t name, stack; /* the tracer's numbers, or 0 */
    bool writes_given;    /* some slot is SLOT_WRITTEN */
    bool in_kernel;
    bool has_allocated; /* one of the next two may need freeing */
    void *spilled;      /* the operands' room, if it is from malloc */
    ftr_hook_details *details;

    /* The inputs, then the outputs. */
    int count;
    ftr_operand *operands;
    ftr_hook_operand *held;
    uint8_t *slots;

    int temporary_count;
    ftr_array temporaries[MAX_TEMPORARIES];
};

static inline struct execution *execution_of(const ftr_call *call) {
    return (struct execution *)call;
}

/* The parts of an op's contract that the executor enforces. */
ftr_status contract_refuse_dtype(const struct execution *run, int input, int first);
ftr_status contract_check_layouts(struct execution *run);

/* For when settings.wants_details is set: once the outputs are shaped, and before any data moves.
 */
void details_gather(struct execution *run, bool will_run);
void details_free(ftr_hook_details *details);

/* Output `index` gets the shape and dtype of input `like`. */
ftr_status call_output_like(const ftr_call *call, int index, int like);

/* Runs a user's shape rule or kernel. If that throws, calls longjmp or ends its thread, the call
 * is given up on the way out. */
ftr_status call_user(struct execution *run, ftr_kernel function, const char *what);
/* Ends a call that its kernel will not return to, as if the kernel had failed. */
void execution_abandon(struct execution *run);
