/* race: calls on two threads that are in progress at once on the same elements. Each buffer counts
 * the operands that use it, so that other threads' calls are searched only when some do. */
#pragma once

#include "check/calls.h"

/* What an operand adds to its buffer's users. */
enum { USER_READS = 1, USER_WRITES = 1 << 16 };

/* Once the call is listed. */
void race_begin(struct thread *thread, struct call *call);
/* Once it is not: gives it the status of a race that another call has raised. */
void race_take_status(struct call *call);
/* When the tracer is done with its operands. */
void race_end(struct call *call);
/* Whether an op other than `call` is writing the buffer. */
bool has_other_writers(const struct call *call, const struct record *owner);
ftr_status race_search(struct thread *thread, struct record *record, enum cause access,
                       uint32_t op);

/* For an access outside an op's kernel, by `op` or 0. */
static inline ftr_status race_check(struct thread *thread, struct record *record, enum cause access,
                                    uint32_t op) {
    uint32_t users = owner_of(record)->users;
    return UNLIKELY(users >= (access == CAUSE_READ ? USER_WRITES : USER_READS)) &&
                   !__libc_single_threaded
               ? race_search(thread, record, access, op)
               : FTR_OK;
}
