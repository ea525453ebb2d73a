/* Stacks as functions, files and lines. */
#pragma once

#include "report/trace.h"

#include <jansson.h>

/* Caches what it learns, across traces. */
struct symbols *symbols_open(void);
void symbols_close(struct symbols *symbols);
/* A new list of frames, innermost first, with inlined ones and without functrace's own. With
 * `faulted`, the innermost frames stay even if they are functrace's. */
json_t *symbols_stack(struct symbols *symbols, const struct trace *trace, uint64_t stack,
                      bool faulted);
/* Adds a line to `notes` for each module whose symbols could not be used. */
void symbols_add_notes(const struct symbols *symbols, json_t *notes);
