/* A buffer's memory from its allocation to its reuse, when some option or check has a say. */
#pragma once

#include "check/budget.h"

/* True when none has, so that block_allocate and block_free are all there is to it. */
extern bool buffers_are_plain;

void buffers_start(void);
/* NULL, with the error set, on failure. Adds RECORD_IN_ARENA to *flags if it is. */
char *buffer_obtain(struct thread *thread, const struct request *request, uint32_t *flags);
/* For a record with no holder left, before its client releases it: settles the delete guards. */
void buffer_begin_release(struct thread *thread, struct record *record);
/* Then, for each of its copies that buffer_obtain gave. */
void buffer_return(struct thread *thread, const struct record *owner, char *start, bool on_device);
/* A device is in use, so more host copies should be able to take a shield. */
void buffers_expect_device(void);
