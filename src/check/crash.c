#include "check/crash.h"

#include "check/fault.h"
#include "check/locate.h"
#include "trace/file.h"
#include "trace/findings.h"
#include "trace/options.h"
#include "trace/reporter.h"
#include "trace/reproducers.h"
#include "trace/stack.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    PATIENCE_SECONDS = 10, /* the fault may be inside malloc, or under one of the tracer's locks */
    HANDLER_SECONDS = 5,   /* for a host's handler to end the process while other threads run */
    ROUTINE_RECOVERIES = 16, /* after these, the host is taken to use faults, as a JVM does */
    NULL_REACH = 1 << 20,
    STACK_REACH = 64 << 10
};

struct fault {
    int number;
    const siginfo_t *info;
    const ucontext_t *context;
    bool is_certain;
};

/* Error-checking: a second signal on the thread that holds it is a fault or a hang in here. */
static pthread_mutex_t crash_lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static struct finding *stored;
static int first_signal;
static _Atomic pid_t in_doubt; /* the thread whose fault the host's handler has */
static _Atomic time_t in_doubt_since;
static _Atomic int recoveries;

void crash_start(void) {
    stored = finding_reserve(KIND_CRASH);
}

/* Read without a lock, since this thread may hold it; the memory is at worst stale. A worker has no
 * op of its own, so the op is named if just one other thread is in any. */
static const struct call *op_in_flight(struct finding *finding) {
    if (innermost_call(this_thread))
        return innermost_call(this_thread);
    const struct call *found = NULL;
    const struct thread *found_on = NULL;
    struct call_cursor at = {0};
    for (const struct call *call; (call = next_call(&at));) {
        if (found && at.thread != found_on && call->op != found->op)
            return NULL;
        found = at.thread == found_on ? found : call;
        found_on = at.thread;
    }
    finding->knows |= found ? KNOWS_ELSEWHERE : 0;
    return found;
}

static void name_nearest_array(void) {
    uintptr_t address = stored->crash.address;
    struct place place;
    if (address < NULL_REACH || stored->knows & KNOWS_STACK ||
        !locate(this_thread, (const char *)address, &place))
        return;
    struct finding about;
    finding_begin(&about, KIND_CRASH, NULL, &place.owner);
    stored->bytes = about.bytes;
    stored->layout = about.layout;
    stored->label = about.label;
    stored->site.created = about.site.created;
    stored->site.freed = place.is_freed ? place.owner.freed : 0;
    stored->site.cause = place.side;
    stored->crash.distance = place.distance - (place.side == CAUSE_AFTER);
    stored->array = about.array;
}

/* What takes no lock goes first, so that a hang in the rest still leaves a finding. */
static void write_finding(const struct fault *fault) {
    struct finding finding;
    finding_begin(&finding, KIND_CRASH, this_thread, NULL);
    finding_set_call(&finding, op_in_flight(&finding));
    finding.site.evidence = EVIDENCE_FAULT;
    finding.crash.signal = (uint64_t)fault->number;
    finding.knows |= fault->is_certain ? 0 : KNOWS_HANDLER;
    if ((fault->number == SIGSEGV || fault->number == SIGBUS) && fault->info->si_code > 0 &&
        fault->info->si_code != SI_KERNEL) {
        finding.knows |= KNOWS_ADDRESS;
        finding.crash.address = (uintptr_t)fault->info->si_addr;
        int64_t from_sp =
            (int64_t)finding.crash.address - fault->context->uc_mcontext.gregs[REG_RSP];
        finding.knows |= from_sp > -STACK_REACH && from_sp < STACK_REACH ? KNOWS_STACK : 0;
    }
    finding_copy(stored, &finding);
    name_nearest_array();
    stored->site.at = stack_capture_fault(fault->context);
}

static void end_by_first_signal(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, first_signal);
    signal(first_signal, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    raise(first_signal);
}

/* If a host's handler raises the signal again, the finding stays that of the fault itself. */
static void record_and_report(void *argument) {
    const struct fault *fault = argument;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = fault->number};
    event._sigev_un._tid = gettid();
    timer_t watchdog;
    sigset_t signals, before;
    sigemptyset(&signals);
    sigaddset(&signals, fault->number);
    bool is_watched = timer_create(CLOCK_MONOTONIC, &event, &watchdog) == 0;
    if (is_watched)
        timer_settime(watchdog, 0, &(struct itimerspec){.it_value.tv_sec = PATIENCE_SECONDS}, NULL);
    pthread_sigmask(SIG_UNBLOCK, &signals, &before);

    if (in_doubt != gettid() || !stored->count ||
        (fault->info->si_code > 0 && stored->crash.address != (uintptr_t)fault->info->si_addr))
        write_finding(fault);
    if (fault->is_certain) {
        stored->knows &= ~KNOWS_HANDLER;
        reporter_before_signal();
    } else {
        in_doubt_since = time(NULL);
        if (!atomic_exchange(&in_doubt, gettid()))
            open_traps++;
        reporter_leave_watcher();
    }
    /* Last, and for another thread's op only if all is lost, since that op may end meanwhile. */
    const struct call *call =
        fault->is_certain ? op_in_flight(stored) : innermost_call(this_thread);
    if (call)
        reproducers_note(call->details, stored);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (is_watched)
        timer_delete(watchdog);
}

/* abort is a program's own choice, unless a kernel calls it. A child of vfork shares the trace. */
static void take(struct fault *fault) {
    static struct spare_stack stack;
    if (!stored || trace_header->pid != (uint32_t)getpid())
        return;
    if (pthread_mutex_lock(&crash_lock) != 0)
        end_by_first_signal();
    bool in_op = innermost_call(this_thread);
    first_signal = fault->number;
    if (!(trace_header->flags & TRACE_CRASHED) && (in_op || fault->number != SIGABRT) &&
        (in_op || fault->is_certain || recoveries < ROUTINE_RECOVERIES))
        fault_run_on(&stack, record_and_report, fault);
    pthread_mutex_unlock(&crash_lock);
}

void crash_is_certain(int number, const siginfo_t *info, const ucontext_t *context) {
    take(&(struct fault){number, info, context, true});
}

void crash_is_possible(int number, const siginfo_t *info, const ucontext_t *context) {
    take(&(struct fault){number, info, context, false});
}

static void take_back(pid_t thread) {
    if (!thread || trace_header->flags & TRACE_CRASHED ||
        !atomic_compare_exchange_strong(&in_doubt, &thread, 0))
        return;
    stored->count = 0;
    recoveries += recoveries < ROUTINE_RECOVERIES;
    open_traps--;
}

void crash_was_averted(void) {
    if (in_doubt)
        take_back(gettid());
}

/* Then the stack that faulted is still the outer part of this thread's. */
static bool is_in_hosts_handler(void) {
    const uint64_t *faulted = journal_find(stored->site.at), *now = journal_find(CALLER_STACK());
    size_t size = faulted ? journal_payload_size(faulted) : 0;
    return size && now && journal_payload_size(now) > size &&
           memcmp((const char *)now + journal_payload_size(now) - size, faulted, size) == 0;
}

void crash_settle(void) {
    pid_t thread = in_doubt;
    if (thread && (thread == gettid() ? !is_in_hosts_handler()
                                      : time(NULL) - in_doubt_since > HANDLER_SECONDS))
        take_back(thread);
}

bool crash_led_to_exit(void) {
    if (in_doubt != gettid() || !is_in_hosts_handler())
        return false;
    stored->knows &= ~KNOWS_HANDLER;
    return true;
}

void crash_after_fork_in_child(void) {
    static const pthread_mutex_t unlocked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    memcpy(&crash_lock, &unlocked, sizeof unlocked);
    trace_header->flags &= ~TRACE_CRASHED;
    take_back(in_doubt);
}
