/* Choosing a process's arrays for the page, and reading their histories in one pass. */
#pragma once

#include "report/html_tables.h"

/* Sets the process's `arrays`, in about `room` bytes: those in `findings`, the largest at its peak,
 * the largest that are live, then some from each creation stack. */
void html_add_arrays(const struct analysis *analysis, const json_t *findings, struct tables *tables,
                     size_t room);
