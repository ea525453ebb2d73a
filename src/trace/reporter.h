/* Reports from inside the traced process. Symbols need libdw, which does not belong in other
 * people's processes, so the `functrace` command is started to read the trace. */
#pragma once

#include <functrace/types.h>

/* Finds the command, before the program can change directory. */
void reporter_locate(void);
ftr_status reporter_write(int fd, const char *format);
/* With FUNCTRACE_HALT, reports and aborts. Otherwise sees to it that there will be a report,
 * however the process ends. */
void reporter_after_finding(void);
uint64_t reporter_count_leaks(void);
