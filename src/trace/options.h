/* The options, and what follows from them. Constant once the tracer has started. */
#pragma once

#include "trace/rules.h"

#include <limits.h>

enum { LOG_ARRAYS = 1, LOG_OPS = 2, LOG_SHAPES = 4, LOG_STACKS = 8 };

/* The delete guards. */
enum { KEEP_PRIMARY = 1, KEEP_SPECIAL = 2, KEEP_SHAPE = 4, KEEP_ALL = 7 };

struct options {
    unsigned level;
    unsigned checks_on, checks_off; /* bits of finding_kind */
    unsigned log;
    bool halt, non_finite_is_error;
    bool delete_primary, delete_special, delete_shape_info;
    ftr_hook_settings settings;
    uint64_t trace_limit, quarantine;
    uint64_t host_limit, device_limit, fail_allocation; /* 0 for none */
    uint64_t run;                                       /* 0 unless under `functrace run` */

    /* Set by options_freeze. */
    unsigned checks, keep;
    unsigned
        thorough; /* the checks that may read the data too: all at full, and any named with + */
    bool events, free_stacks;
    bool guard;   /* buffers come from the arena */
    bool inspect; /* some check looks at the operands of ops */

    struct rules suppressions, delete_sites;
    char output[PATH_MAX], reproducers[PATH_MAX], chosen_op[FTR_MAX_NAME + 1];
};

extern struct options options;

/* A bad value ends the process. */
void options_read_environment(void);
void options_freeze(void);

static inline bool check_is_on(enum finding_kind kind) {
    return options.checks >> kind & 1;
}

static inline bool check_is_thorough(enum finding_kind kind) {
    return options.thorough >> kind & 1;
}
