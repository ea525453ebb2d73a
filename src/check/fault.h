/* The signal handlers. Faults that are not the tracer's go on to the host's own handler. */
#pragma once

#include "trace/thread.h"

#include <ucontext.h>

extern pthread_mutex_t fault_lock;

/* Sees each access to protected memory, and returns true to have it tried again. */
typedef bool access_handler(const char *address, bool is_store, const ucontext_t *context);

/* `handle` may be NULL. */
void fault_handlers_install(access_handler *handle);
/* Puts the SIGSEGV handler back in front, if the host has installed its own since. For when user
 * code is about to get an address that can trap. */
void fault_keep_handler(struct thread *thread);
/* A stack for the handlers, so that a stack overflow is reported too; unless the thread has one. */
void fault_stack_install(struct thread *thread);
void fault_stack_remove(const struct thread *thread);

/* A host's alternate signal stack may be only a few KiB. */
struct spare_stack {
    _Alignas(64) char bytes[256 << 10];
};

void fault_run_on(struct spare_stack *stack, void (*function)(void *argument), void *argument);
