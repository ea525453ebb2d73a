/* Each thread's state. When a thread ends, the next new one takes its state over, caches and
 * all, so memory follows the most threads alive at once. */
#pragma once

#include "registry/registry.h"
#include "trace/format.h"

struct thread {
    struct event_block *block; /* NULL until the thread's first hook */
    struct slot_cache slots;
    uint64_t ticks;       /* of the block's last event */
    uint64_t next_sample; /* its count of arrays at which to offer one */
    uint32_t id, scope;
    uint32_t context_step; /* as the block last stated it */
    bool context_stale;
    bool entered; /* it has a block, and its present thread has been through a hook */

    /* Owned by src/check. */
    struct block_cache *blocks;
    struct call_stack *_Atomic calls;
    void *signal_stack;
    uint64_t handler_checks, handler_checked_at;
    uint64_t shield_changes; /* as of its last fault */
    ftr_status verdict;      /* of the last error finding, for a hook that has cleared it */
    uint32_t release_stack;  /* where the buffer that it is releasing goes */

    int scope_depth;
    uint32_t scope_length;
    char scope_path[FTR_MAX_NAME + 1];
    struct outer_scope {
        uint32_t scope, length;
    } outer_scopes[FTR_MAX_SCOPES];

    uint64_t failures;
    ftr_status status;
    char error[1024];

    bool in_use;         /* under threads_lock */
    struct thread *next; /* constant once listed */
};

/* Initial-exec storage is scarce in a library that may be loaded by dlopen: one pointer only. */
extern _Thread_local struct thread *this_thread __attribute__((tls_model("initial-exec")));
extern struct thread *_Atomic all_threads;
extern pthread_mutex_t threads_lock;
/* Runs on a thread as it ends. */
extern void (*_Atomic thread_exit_hook)(struct thread *thread);

static inline struct in_flight *in_flight_of(const struct thread *thread) {
    return &((struct extent *)thread->block - 1)->in_flight;
}

/* This thread's state, made if need be; NULL without memory. */
struct thread *thread_get(void);
/* Gives the thread its totals and its event block. */
bool thread_map_block(struct thread *thread);
void threads_after_fork_in_child(void);
