#include "check/fault.h"

#include "check/crash.h"
#include "check/peers.h"
#include "trace/file.h"
#include "trace/notice.h"
#include "trace/options.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SIGNAL_STACK_BYTES = 128 << 10 };

/* A host's handler that came after ours calls ours for faults that it does not want. Were there
 * one handler of ours, the two would call each other for ever. So each time ours goes back in
 * front, it is another function, which knows the handler that it displaced. */
enum { DOORS = 8 };

pthread_mutex_t fault_lock = PTHREAD_MUTEX_INITIALIZER;
static access_handler *handle_access;
static struct sigaction behind_door[DOORS], behind_other[NSIG];
static int doors_used;

/* It comes again once the handler returns, as it first came, for the core file's sake. Valgrind
 * would take that for a fault of its own. */
static void die_on_return(int number, siginfo_t *info) {
    signal(number, SIG_DFL);
    if (peer_is_watching || syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), number, info) != 0)
        raise(number);
}

static void call_host(struct sigaction *behind, int number, siginfo_t *info, ucontext_t *context) {
    struct sigaction action = *behind;
    if (action.sa_flags & SA_RESETHAND)
        behind->sa_handler = SIG_DFL;
    sigorset(&action.sa_mask, &action.sa_mask, &context->uc_sigmask);
    if (!(action.sa_flags & SA_NODEFER))
        sigaddset(&action.sa_mask, number);
    pthread_sigmask(SIG_SETMASK, &action.sa_mask, NULL);
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(number, info, context);
    else
        action.sa_handler(number);
}

static void pass_on(struct sigaction *behind, int number, siginfo_t *info, ucontext_t *context) {
    int saved_errno = errno;
    if (behind->sa_handler == SIG_IGN && info->si_code <= 0)
        return;
    if (behind->sa_handler == SIG_DFL || behind->sa_handler == SIG_IGN) {
        crash_is_certain(number, info, context);
        die_on_return(number, info);
        return;
    }
    crash_is_possible(number, info, context);
    errno = saved_errno;
    call_host(behind, number, info, context);
    struct sigaction now; /* a handler may give up by putting back the default and returning */
    if (sigaction(number, NULL, &now) == 0 && now.sa_handler != SIG_DFL)
        crash_was_averted();
}

static void on_segv(int door, siginfo_t *info, ucontext_t *context) {
    enum { FAULT_WAS_STORE = 1 << 1, FAULT_WAS_FETCH = 1 << 4 };
    int saved_errno = errno;
    greg_t cause = context->uc_mcontext.gregs[REG_ERR];
    bool handled = info->si_code == SEGV_ACCERR && !(cause & FAULT_WAS_FETCH) && handle_access &&
                   handle_access(info->si_addr, cause & FAULT_WAS_STORE, context);
    errno = saved_errno;
    if (!handled)
        pass_on(&behind_door[door], SIGSEGV, info, context);
}

static void on_other(int number, siginfo_t *info, void *context) {
    pass_on(&behind_other[number], number, info, context);
}

#define EACH_DOOR(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define DEFINE_DOOR(door)                                                                          \
    static void door_##door(int number, siginfo_t *info, void *context) {                          \
        (void)number;                                                                              \
        on_segv(door, info, context);                                                              \
    }
#define LIST_DOOR(door) door_##door,
EACH_DOOR(DEFINE_DOOR)
static void (*const doors[DOORS])(int, siginfo_t *, void *) = {EACH_DOOR(LIST_DOOR)};

/* On the alternate stack, to see a stack overflow; unless the host's handler, which ours calls,
 * expects the thread's own. No other signal may come meanwhile: while on a spare stack, it would
 * overwrite the alternate one. */
static void install(int number, void (*handler)(int, siginfo_t *, void *),
                    const struct sigaction *behind) {
    bool is_hosts = behind->sa_handler != SIG_DFL && behind->sa_handler != SIG_IGN;
    struct sigaction action = {
        .sa_sigaction = handler,
        .sa_flags = SA_SIGINFO | ((is_hosts ? behind->sa_flags : SA_ONSTACK) & SA_ONSTACK)};
    sigfillset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

/* -1 if it is not one of ours. */
static int door_of(const struct sigaction *action) {
    int door = DOORS - 1;
    while (door >= 0 && action->sa_sigaction != doors[door])
        door--;
    return door;
}

static void go_in_front(const struct sigaction *now) {
    int door = 0;
    while (door < doors_used && door < DOORS && behind_door[door].sa_handler != now->sa_handler)
        door++;
    if (door == DOORS) {
        if (doors_used++ == DOORS)
            notice("the program has installed more than %d SIGSEGV handlers; from here on, a store "
                   "to an input goes to its handler",
                   DOORS);
        doors_used = DOORS + 1;
        return;
    }
    behind_door[door] = *now;
    doors_used += door == doors_used;
    install(SIGSEGV, doors[door], now);
}

static void keep_in_front(void) {
    struct sigaction now;
    if (sigaction(SIGSEGV, NULL, &now) != 0 ||
        LIKELY(door_of(&now) >= 0 && now.sa_flags & SA_SIGINFO))
        return;
    pthread_mutex_lock(&fault_lock);
    sigaction(SIGSEGV, NULL, &now);
    int door = door_of(&now);
    if (door < 0)
        go_in_front(&now);
    else /* signal() has put ours back, without its flags */
        install(SIGSEGV, doors[door], &behind_door[door]);
    pthread_mutex_unlock(&fault_lock);
}

/* Asking takes a system call, which costs more than a small op. Programs install their handlers
 * early, so each of a thread's first calls asks; and then one in every 20 to 50 microseconds. */
void fault_keep_handler(struct thread *thread) {
    enum { FIRST_CALLS = 1 << 14, TICKS_BETWEEN = 100000 };
    if (thread->handler_checks >= FIRST_CALLS &&
        clock_ticks() - thread->handler_checked_at < TICKS_BETWEEN)
        return;
    thread->handler_checks++;
    thread->handler_checked_at = clock_ticks();
    keep_in_front();
}

void fault_handlers_install(access_handler *handle) {
    static const int others[] = {SIGBUS, SIGFPE, SIGILL, SIGABRT};
    handle_access = handle;
    keep_in_front();
    for (size_t i = 0; check_is_on(KIND_CRASH) && i < sizeof others / sizeof *others; i++) {
        struct sigaction *behind = &behind_other[others[i]];
        if (sigaction(others[i], NULL, behind) == 0 && behind->sa_handler != SIG_IGN)
            install(others[i], on_other, behind);
    }
}

void fault_stack_install(struct thread *thread) {
    int saved_errno = errno;
    stack_t now;
    if (sigaltstack(NULL, &now) == 0 && now.ss_flags & SS_DISABLE) {
        void *room = thread->signal_stack ? thread->signal_stack
                                          : mmap(NULL, SIGNAL_STACK_BYTES, PROT_READ | PROT_WRITE,
                                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
        if (room != MAP_FAILED && !thread->signal_stack)
            mprotect(room, TRACE_PAGE, PROT_NONE);
        if (room != MAP_FAILED)
            sigaltstack(
                &(stack_t){.ss_sp = thread->signal_stack = room, .ss_size = SIGNAL_STACK_BYTES},
                NULL);
    }
    errno = saved_errno;
}

void fault_stack_remove(const struct thread *thread) {
    stack_t now;
    if (thread->signal_stack && sigaltstack(NULL, &now) == 0 && now.ss_sp == thread->signal_stack)
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
}

/* Not swapcontext, which AddressSanitizer warns of in the host program. */
void fault_run_on(struct spare_stack *stack, void (*function)(void *argument), void *argument) {
    char *top = stack->bytes + sizeof stack->bytes;
    __asm__ volatile("mov %%rsp, %%r12\n"
                     "mov %[top], %%rsp\n"
                     "call *%[function]\n"
                     "mov %%r12, %%rsp"
                     : "+D"(argument), [function] "+a"(function), [top] "+S"(top)
                     :
                     : "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "memory", "cc");
}
