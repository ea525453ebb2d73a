/* crash: a finding that is written from a signal handler, whatever state the process is in. */
#pragma once

#include <signal.h>
#include <stdbool.h>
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
/* At exit: whether it is the host's handler that called it. */
bool crash_led_to_exit(void);
void crash_after_fork_in_child(void);
