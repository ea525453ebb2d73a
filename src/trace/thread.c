#include "trace/thread.h"

#include "trace/events.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

_Thread_local struct thread *this_thread;
struct thread *_Atomic all_threads;
pthread_mutex_t threads_lock = PTHREAD_MUTEX_INITIALIZER;

void (*_Atomic thread_exit_hook)(struct thread *thread);

static pthread_key_t exit_key;
/* Lets a thread that could get no state still learn why its calls fail. */
static _Atomic bool some_thread_has_no_state;

static void thread_exit(void *state) {
    void (*hook)(struct thread *) = thread_exit_hook;
    if (hook)
        hook(state);
    this_thread = NULL;
    pthread_mutex_lock(&threads_lock);
    ((struct thread *)state)->in_use = false;
    pthread_mutex_unlock(&threads_lock);
}

struct thread *thread_get(void) {
    if (this_thread)
        return this_thread;
    pthread_mutex_lock(&threads_lock);
    struct thread *thread = all_threads;
    while (thread && thread->in_use)
        thread = thread->next;
    if (!thread && (thread = calloc(1, sizeof *thread))) {
        if (!all_threads)
            pthread_key_create(&exit_key, thread_exit);
        thread->next = all_threads;
        all_threads = thread;
    }
    if (thread)
        thread->in_use = true;
    pthread_mutex_unlock(&threads_lock);
    if (!thread) {
        some_thread_has_no_state = true;
        return NULL;
    }
    thread->id = (uint32_t)gettid();
    thread->scope = thread->scope_length = 0;
    thread->scope_depth = 0;
    thread->entered = false;
    thread->context_stale = true;
    pthread_setspecific(exit_key, thread);
    this_thread = thread;
    ftr_clear_error();
    return thread;
}

bool thread_map_block(struct thread *thread) {
    size_t size = sizeof(struct event_block) + (options.events ? BLOCK_CAPACITY : 0);
    struct extent *extent = file_map_extent(EXTENT_THREAD, size, 0);
    if (!extent)
        return false;
    /* Under the lock, so that a child of fork sees each thread with its block or without. */
    pthread_mutex_lock(&threads_lock);
    thread->block = (struct event_block *)(extent + 1);
    events_begin_block(thread);
    pthread_mutex_unlock(&threads_lock);
    return true;
}

/* The other threads may have stopped in the middle of anything, so their states stay in use. */
void threads_after_fork_in_child(void) {
    for (struct thread *thread = all_threads; thread; thread = thread->next) {
        if (thread != this_thread && thread->in_use)
            thread->calls = NULL;
        if (!thread->block)
            continue;
        if (thread != this_thread)
            *in_flight_of(thread) = (struct in_flight){0};
        thread->next_sample = 0;
        struct thread_totals *totals = &thread->block->totals;
        *totals = (struct thread_totals){.held_bytes = totals->held_bytes};
        events_begin_block(thread);
    }
    if (this_thread)
        this_thread->id = (uint32_t)gettid();
}

ftr_status ftr_fail(ftr_status status, const char *format, ...) {
    char message[sizeof this_thread->error]; /* an argument may be the last message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    struct thread *thread = thread_get();
    if (thread) {
        thread->failures++;
        thread->status = status;
        memcpy(thread->error, message, strlen(message) + 1);
    }
    return status;
}

uint64_t ftr_hook_failure_count(void) {
    return this_thread ? this_thread->failures : 0;
}

ftr_status ftr_last_status(void) {
    if (this_thread)
        return this_thread->status;
    return some_thread_has_no_state ? FTR_OUT_OF_MEMORY : FTR_OK;
}

const char *ftr_last_error(void) {
    if (this_thread)
        return this_thread->error;
    return some_thread_has_no_state ? "no memory for a thread's state" : "";
}

void ftr_clear_error(void) {
    if (this_thread) {
        this_thread->status = FTR_OK;
        this_thread->error[0] = '\0';
    }
}
