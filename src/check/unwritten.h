/* uninitialized-read: which elements of a buffer nothing has written. That is known from the calls
 * alone, so no value can be mistaken for an unwritten one. */
#pragma once

#include "check/calls.h"

extern pthread_mutex_t unwritten_lock;

/* Each of these is for a buffer with HISTORY_UNWRITTEN. */
void unwritten_mark_written(struct record *record);
/* Whether every element of the buffer is unwritten. */
bool unwritten_is_blank(const struct record *owner);
/* The unwritten elements of a view. */
struct tally unwritten_in(const struct record *record);
bool unwritten_at(const struct record *record, int64_t offset);
/* Sets bit i if element `first` + i of the buffer is unwritten. */
void unwritten_list(const struct record *owner, int64_t first, int64_t count, uint8_t *bits);

void unwritten_forget(struct record *owner);
void unwritten_report(struct thread *thread, struct call *call, const struct operand *input,
                      struct tally elements);
