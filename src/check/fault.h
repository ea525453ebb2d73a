/* The SIGSEGV handler. Faults that are not the tracer's go on to the host's own handler. */
#pragma once

#include <stdbool.h>
#include <ucontext.h>

/* `handle` sees each store to protected memory, and returns true to have it tried again. */
void fault_handler_install(bool (*handle)(const char *address, const ucontext_t *context));
/* A host's alternate signal stack may be only a few KiB. Calls must not overlap. */
void fault_run_on_spare_stack(void (*function)(void *argument), void *argument);
