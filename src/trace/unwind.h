/* What the tracer asks of libunwind. Callers hold stack_lock, except to load it. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

/* How to find a frame's canonical frame address (CFA). The return address lies just below it. */
enum frame_kind {
    FRAME_FIXED,     /* CFA = sp + offset */
    FRAME_POINTER,   /* CFA = rbp + 16, with the caller's rbp at rbp */
    FRAME_REALIGNED, /* CFA = *(rbp + offset), with the caller's rbp at rbp */
    FRAME_OUTERMOST,
    FRAME_OTHER /* a signal frame, or one with no unwind table: libunwind must do it */
};

struct frame_rule {
    enum frame_kind kind;
    int32_t offset;
    int32_t saved_bp; /* fixed frames: where rbp is saved, from the CFA; 0 if it is not */
};

/* Takes `lock` only once the dynamic loader is done. False, after saying why, on failure. */
bool unwind_load(pthread_mutex_t *lock);
/* Drops what libunwind has cached, which a newly loaded module may have made wrong. */
void unwind_forget(void);
/* The rule of the live frame that will resume at `pc` with this stack pointer. */
struct frame_rule unwind_learn_rule(uintptr_t pc, uintptr_t sp);
/* Walks with libunwind alone. Each address lies inside its frame's current instruction.
 * `faulted` says that the context stands at that instruction, not after a call. */
int unwind_walk(const ucontext_t *context, bool faulted, uintptr_t *addresses, int capacity);
