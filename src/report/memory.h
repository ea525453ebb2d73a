/* The reader is a command, not a library: without memory it says so and ends. */
#pragma once

#include "trace/format.h"

#include <error.h>
#include <stdio.h>
#include <stdlib.h>

static inline void *checked(void *memory) {
    if (!memory) {
        error(0, 0, "out of memory");
        exit(EXIT_TOOL_FAILED);
    }
    return memory;
}

/* Makes room for one more item in an array that holds `count`. */
static inline void *grow(void *items, size_t count, size_t size) {
    return count & (count - 1) ? items : checked(reallocarray(items, count ? 2 * count : 1, size));
}
