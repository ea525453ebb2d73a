/* crash. All but the first and the last two are called from the signal handlers. */
#pragma once

#include <signal.h>
#include <ucontext.h>

void crash_start(void);
/* Records the crash and reports. */
void crash_is_certain(int number, const siginfo_t *info, const ucontext_t *context);
/* The host's own handler comes next. It may end the process without returning, so the finding is
 * written now, and taken back if the program goes on. */
void crash_is_possible(int number, const siginfo_t *info, const ucontext_t *context);
void crash_was_averted(void);
/* From a hook, which shows that a handler has left by longjmp. */
void crash_settle(void);
void crash_after_fork_in_child(void);
