/* Running a user's command so that its traces can be told from any others. */
#pragma once

#include "command.h"

struct workload {
    char **command;
    char *folder; /* FUNCTRACE_OUTPUT, or a temporary one */
    bool is_temporary;
    struct run_mark mark; /* of the latest run */
};

/* `level` is for when FUNCTRACE is not set. Signals are passed on to the command from here on. */
void workload_begin(struct workload *workload, char **command, enum level level);
/* The status as a shell gives it; or -1, after saying why, if the command could not be run.
 * `quietly` puts all three of its standard streams on /dev/null. */
int workload_run(struct workload *workload, bool quietly);
/* The last signal that this process got, or 0. */
int workload_interruption(void);
/* The latest run's. Says why if there are none. */
bool workload_open_traces(const struct workload *workload, struct traces *traces);
void workload_end(struct workload *workload);
