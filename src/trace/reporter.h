/* Reports from inside the traced process. */
#pragma once

#include "trace/format.h"

ftr_status reporter_write(int fd, const char *format);
/* Halts for an error, if asked. Otherwise sees to it that there will be a report. */
void reporter_after_finding(const struct finding *finding);
/* With FUNCTRACE_HALT, reports and aborts. */
void reporter_halt_if_asked(void);
/* Sees to it that there will be a report, however the process ends. */
void reporter_leave_watcher(void);
/* Reports, once, for a process that is about to end by a signal. */
void reporter_before_signal(void);
/* At exit. Suppressed leaks do not count. */
bool reporter_has_leaks(void);
