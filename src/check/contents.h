/* Runs the checks that are about what an op's operands hold: uninitialized-read, unwritten-output,
 * non-finite, and out-of-bounds inside a buffer. They share their passes over the data. */
#pragma once

#include "check/calls.h"
#include "trace/options.h"

static inline bool contents_are_checked(void) {
    return options.thorough & (1U << KIND_UNINITIALIZED_READ | 1U << KIND_UNWRITTEN_OUTPUT |
                               1U << KIND_NON_FINITE | 1U << KIND_OUT_OF_BOUNDS);
}

/* Once the call is listed. */
void contents_begin(struct thread *thread, struct call *call, const ftr_hook_op *op);
bool contents_want_second_run(struct call *call);
/* Once it is not, if it reads data. */
void contents_judge(struct thread *thread, struct call *call, bool kernel_succeeded);
/* A call inside a kernel is about to write one copy of a buffer. */
void contents_note_inner_write(struct thread *thread, const struct record *record, bool on_device);
