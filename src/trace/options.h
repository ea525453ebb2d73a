/* The options, and what follows from them. Constant once the tracer has started. */
#pragma once

#include "trace/format.h"

#include <limits.h>

enum { LOG_ARRAYS = 1, LOG_OPS = 2, LOG_SHAPES = 4, LOG_STACKS = 8 };

struct options {
    unsigned level;
    unsigned checks_on, checks_off; /* bits of finding_kind */
    unsigned log;
    bool halt, delete_primary;
    ftr_hook_settings settings;
    uint64_t trace_limit;
    uint64_t run; /* 0 unless under `functrace run` */

    /* Set by options_freeze. */
    unsigned checks;
    bool events, free_stacks, guard, compare;

    char output[PATH_MAX];
};

extern struct options options;

/* A bad value ends the process. */
void options_read_environment(void);
void options_freeze(void);

static inline bool check_is_on(enum finding_kind kind) {
    return options.checks >> kind & 1;
}
