/* Opening a trace file, or a folder of them. */
#pragma once

#include "report/trace.h"

struct traces {
    struct trace **items; /* oldest first */
    size_t count;
    size_t unreadable; /* files in the folder that were passed over, with a message */
};

struct run_mark {
    uint64_t id;
    int64_t began; /* in seconds since 1970 */
};

/* "-" is standard input. Unless `run` is NULL, only that run's traces are taken. Says why and
 * returns false if the path cannot be read; a folder with no traces is not an error. */
bool traces_open(struct traces *traces, const char *path, const struct run_mark *run);
void traces_close(struct traces *traces);
