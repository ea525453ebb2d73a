/* The tracer's life in a process: start, fork and exit. */
#pragma once

#include "trace/thread.h"

struct thread *thread_enter_slowly(void);

/* Starts the tracer and readies this thread, if need be. NULL, with the error set, if it cannot. */
static inline struct thread *thread_enter(void) {
    struct thread *thread = this_thread;
    return LIKELY(thread && thread->entered) ? thread : thread_enter_slowly();
}
