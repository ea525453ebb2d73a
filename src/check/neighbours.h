/* out-of-bounds inside a buffer. For a view that an op writes, this compares the elements that a
 * kernel which ignores strides would reach, and the one on each side of each run. That is at most
 * three for each of the view's own, however large the buffer is. */
#pragma once

#include "check/calls.h"

extern pthread_mutex_t neighbours_lock;

/* For each supplied operand that is written or has HISTORY_NEIGHBOURS, and then after the kernel.
 * The second says whether the op stored outside the view. `left_unwritten` settles a doubt. */
void neighbours_begin(struct call *call, const struct operand *operand);
bool neighbours_end(struct thread *thread, struct call *call, const struct operand *operand,
                    bool left_unwritten);
/* User code has been given the view's writable address, and may store to it at any time. */
void neighbours_note_pointer(struct record *record);
void neighbours_forget(struct record *owner);
