#include "hooks/process.h"

#include "check/asan_report.h"
#include "check/blocks.h"
#include "check/buffers.h"
#include "check/crash.h"
#include "check/fault.h"
#include "check/free_sites.h"
#include "check/inspect.h"
#include "check/neighbours.h"
#include "check/quarantine.h"
#include "check/race.h"
#include "check/shapes.h"
#include "check/shield.h"
#include "check/trap.h"
#include "check/unwritten.h"
#include "trace/command.h"
#include "trace/file.h"
#include "trace/findings.h"
#include "trace/journal.h"
#include "trace/matching.h"
#include "trace/notice.h"
#include "trace/reporter.h"
#include "trace/stack.h"
#include "trace/timeline.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static _Atomic bool started;

static void *map_records(uint32_t first_slot) {
    struct extent *extent =
        file_map_extent(EXTENT_RECORDS, SEGMENT_RECORDS * sizeof(struct record), first_slot);
    return extent ? extent + 1 : NULL;
}

/* A client's thread may end inside a kernel, and its state goes on to the next thread. Its stack
 * is unwound by now, so memory that it wrapped may be gone, and is left alone. */
static void end_thread(struct thread *thread) {
    for (struct call *call; (call = innermost_call(thread));) {
        calls_freeze();
        for (int i = 0; i < call->count; i++)
            call->inputs[i].explained = true;
        calls_thaw();
        call->reads_data = false;
        ftr_hook_op_end(false);
    }
    fault_stack_remove(thread);
}

static void start(void) {
    thread_exit_hook = end_thread;
    file_start();
    registry_start(map_records, options.free_stacks);
    buffers_start();
    if (options.settings.recording) {
        stack_hide_module(&started);
        matching_start();
        asan_report_start();
    }
    if (check_is_on(KIND_CRASH))
        crash_start();
    if (options.guard || check_is_on(KIND_CRASH))
        fault_handlers_install(options.guard ? traps_take_fault : NULL);
    started = true;
}

/* Loading happens outside `once`: a thread in a library's constructor holds the loader's lock,
 * and may be waiting here. */
const ftr_hook_settings *ftr_hook_start(void) {
    static pthread_once_t freeze = PTHREAD_ONCE_INIT, once = PTHREAD_ONCE_INIT;
    if (started)
        return &options.settings;
    int saved_errno = errno;
    pthread_once(&freeze, options_freeze);
    if (options.settings.recording)
        stack_load_unwinder();
    pthread_once(&once, start);
    errno = saved_errno;
    return &options.settings;
}

void ftr_hook_hide_module(const void *address) {
    if (ftr_hook_start()->recording)
        stack_hide_module(address);
}

struct thread *thread_enter_slowly(void) {
    ftr_hook_start();
    struct thread *thread = thread_get();
    if (thread && check_is_on(KIND_CRASH))
        fault_stack_install(thread);
    if (thread && thread->block)
        thread->entered = true;
    if (!thread || thread->block)
        return thread;
    if (!thread->blocks)
        thread->blocks = calloc(1, sizeof *thread->blocks);
    if (!thread->calls)
        thread->calls = calloc(1, sizeof *thread->calls);
    static _Atomic unsigned threads_seen;
    if (thread->calls)
        thread->calls->first_alias = threads_seen++ % ALIAS_COUNT;
    if (thread->blocks && thread->calls && (thread->entered = thread_map_block(thread)))
        return thread;
    ftr_fail(FTR_OUT_OF_MEMORY, "no memory for a thread's state");
    return NULL;
}

/* ---- fork ----------------------------------------------------------------------------------*/

/* Every lock of the tracer, in the order in which they may be taken. */
static pthread_mutex_t *const locks[] = {
    &trap_lock,      &timeline_lock, &free_sites_lock, &quarantine_lock, &neighbours_lock,
    &unwritten_lock, &shapes_lock,   &shield_lock,     &fault_lock,      &stack_lock,
    &findings_lock,  &journal_lock,  &threads_lock,    &registry_lock,   &blocks_lock,
    &arena_lock,     &file_lock};
enum { LOCK_COUNT = sizeof locks / sizeof(pthread_mutex_t *) };

static void unlock_all(void) {
    for (int i = LOCK_COUNT - 1; i >= 0; i--)
        pthread_mutex_unlock(locks[i]);
}

static void before_fork(void) {
    for (int i = 0; i < LOCK_COUNT; i++)
        pthread_mutex_lock(locks[i]);
    shields_lower_all();
    arena_before_fork();
    file_before_fork();
}

static void after_fork_in_parent(void) {
    int saved_errno = errno;
    arena_after_fork_in_parent();
    file_after_fork_in_parent();
    shields_raise_all();
    unlock_all();
    errno = saved_errno;
}

/* The other threads' ops will never end here, so they stop counting as users of their buffers. */
static void calls_after_fork_in_child(void) {
    struct call_cursor at = {0};
    for (struct call *call; options.inspect && (call = next_call(&at));)
        if (at.thread != this_thread)
            race_end(call);
}

static void after_fork_in_child(void) {
    int saved_errno = errno;
    if (!arena_after_fork_in_child() || !file_after_fork_in_child()) {
        notice("no memory to copy the arrays for a child of fork; it ends here, since its writes "
               "would reach its parent");
        _exit(EXIT_TOOL_FAILED);
    }
    if (options.settings.recording)
        registry_mark_inherited();
    shields_raise_all();
    crash_after_fork_in_child();
    findings_after_fork_in_child();
    timeline_after_fork_in_child();
    calls_after_fork_in_child();
    threads_after_fork_in_child();
    unlock_all();
    traps_after_fork_in_child();
    errno = saved_errno;
}

/* ---- Loading and exit ----------------------------------------------------------------------*/

/* Returns whether the run has failed. */
static bool report_at_exit(void) {
    traps_settle();
    struct thread *thread = thread_enter();
    if (thread && options.guard)
        inspect_everything(thread, 0);
    if (thread)
        timeline_offer(thread, SAMPLE_EXIT);
    trace_header->flags |= TRACE_EXITED;
    file_calibrate();
    bool leaks = reporter_has_leaks(), failed = leaks || findings_errors();
    fflush(stdout); /* the program's output comes before the report */
    if (leaks)
        reporter_halt_if_asked();
    /* The traces that only a fork began stay quiet unless they have something to say. */
    bool has_news = failed || findings_warnings();
    bool quiet = (options.level == LEVEL_OFF || trace_header->flags & TRACE_FORKED) && !has_news;
    if (!quiet && (!file_path() || trace_header->flags & TRACE_WRITE_FAILED))
        reporter_write(STDERR_FILENO, "text");
    else if (has_news && !options.run)
        notice("found %s; to see them, run: functrace report %s", failed ? "errors" : "warnings",
               file_path());
    if (file_path() && !options.run)
        command_run(STDERR_FILENO, (const char *[]){ANSWER_VERB, "pack", file_path(), NULL});
    return failed;
}

static void finish(int status, void *unused) {
    (void)unused;
    bool crashed = crash_led_to_exit(), failed = crashed || report_at_exit();
    if (crashed)
        reporter_before_signal();
    /* glibc lets a handler call exit again: it runs what is left, with the new status. */
    if (failed && (status & 0xFF) == 0 && !options.run)
        exit(EXIT_FINDINGS);
}

/* A handler that is registered while destructors run comes after all of them, and after every
 * exit handler, however the library was loaded. */
__attribute__((destructor)) static void unload(void) {
    if (started && options.settings.recording)
        on_exit(finish, NULL);
}

__attribute__((constructor)) static void load(void) {
    int saved_errno = errno;
    options_read_environment();
    command_locate();
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    errno = saved_errno;
}
