/* A finished trace is rewritten with each extent compressed. That would slow the traced program,
 * and a killed one must leave a usable file, so it is done afterwards. */
#pragma once

#include "report/trace.h"

/* Replaces the file at `path`. A trace that is running, damaged or packed is left as it is, and so
 * is the file if this fails, which it then says. */
void trace_pack(struct trace *trace, const char *path);
