/* Protecting all of a buffer's pages against pointers that are no longer good. The first access
 * raises a finding at its instruction, and then goes through. */
#pragma once

#include "check/arena.h"
#include "check/calls.h"

#include <ucontext.h>

extern pthread_mutex_t shield_lock;

struct shield_order {
    const struct record *owner;
    char *start;
    bool stops_loads;
    const struct region
        *only; /* if not NULL, other loads go through, as do all while an op uses the buffer */
    const struct finding *model;
};

/* Adds to the buffer's shield, in the mappings that user code has seen. False if it cannot. */
bool shield_put(struct thread *thread, const struct shield_order *order);
void shield_remove(const char *start);
/* For the tracer's own loads, which must not fault: it may hold the handler's lock. */
void shield_allow_loads(const char *start);
/* From the fault handler. True if the access is to be tried again. */
bool shield_take_fault(struct thread *thread, const struct arena_address *address, bool is_store,
                       const ucontext_t *context);
/* Around fork, with shield_lock held: the arena's copy must be able to read every page. */
void shields_lower_all(void);
void shields_raise_all(void);
