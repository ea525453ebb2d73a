#include "check/fault.h"

#include <errno.h>
#include <signal.h>
#include <stddef.h>

static bool (*handle_store)(const char *address, const ucontext_t *context);
static struct sigaction previous;

static void pass_on(int number, siginfo_t *info, ucontext_t *context) {
    struct sigaction action = previous;
    bool was_sent = info->si_code <= 0;
    if (action.sa_handler == SIG_IGN && was_sent)
        return;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
        signal(number, SIG_DFL); /* a fault comes again on return, and ends the process */
        if (was_sent)
            raise(number);
        return;
    }
    if (action.sa_flags & SA_RESETHAND)
        previous.sa_handler = SIG_DFL;
    sigorset(&action.sa_mask, &action.sa_mask, &context->uc_sigmask);
    if (!(action.sa_flags & SA_NODEFER))
        sigaddset(&action.sa_mask, number);
    pthread_sigmask(SIG_SETMASK, &action.sa_mask, NULL);
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(number, info, context);
    else
        action.sa_handler(number);
}

static void on_fault(int number, siginfo_t *info, void *context) {
    enum { FAULT_WAS_FETCH = 1 << 4 };
    int saved_errno = errno;
    bool handled = info->si_code == SEGV_ACCERR &&
                   !(((ucontext_t *)context)->uc_mcontext.gregs[REG_ERR] & FAULT_WAS_FETCH) &&
                   handle_store(info->si_addr, context);
    errno = saved_errno;
    if (!handled)
        pass_on(number, info, context);
}

void fault_handler_install(bool (*handle)(const char *address, const ucontext_t *context)) {
    handle_store = handle;
    /* On the alternate stack, so that the host still hears of a stack overflow. No other signal
     * may come meanwhile: while on the spare stack, it would overwrite the alternate one. */
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigfillset(&action.sa_mask);
    sigaction(SIGSEGV, &action, &previous);
}

/* Not swapcontext, which AddressSanitizer warns of in the host program. */
void fault_run_on_spare_stack(void (*function)(void *argument), void *argument) {
    static _Alignas(64) char stack[256 << 10];
    char *top = stack + sizeof stack;
    __asm__ volatile("mov %%rsp, %%r12\n"
                     "mov %[top], %%rsp\n"
                     "call *%[function]\n"
                     "mov %%r12, %%rsp"
                     : "+D"(argument), [function] "+a"(function), [top] "+S"(top)
                     :
                     : "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "memory", "cc");
}
