/* Stores to read-only aliases. A trap records the store, then opens the buffer's pages so that
 * it goes through; they are closed when the op ends or, outside an op, at the next hook. */
#pragma once

#include "check/calls.h"

#include <ucontext.h>

/* For the SIGSEGV handler: takes traps, and faults on shields. True if the access may go on. */
bool traps_take_fault(const char *address, bool is_store, const ucontext_t *context);
/* Closes the traps of a call that is no longer listed, or of none. Either way it closes those
 * that belong to no call. */
void traps_close(struct call *call);
/* For a call just listed: inputs on pages that are open cannot trap, so they are compared. */
void traps_cover(struct call *call);
/* Finishes the traps in a buffer that is about to go. */
void traps_leave_buffer(const ftr_hook_entry *owner);
void traps_after_fork_in_child(void);

static inline void traps_settle(void) {
    if (UNLIKELY(open_traps))
        traps_close(NULL);
}
