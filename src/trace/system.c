#include "trace/system.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Not libc's calls, at which a thread that holds a lock could be cancelled. */
struct process_memory process_memory(void) {
    char text[128] = "", *rest;
    long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        syscall(SYS_read, fd, text, sizeof text - 1);
        syscall(SYS_close, fd);
    }
    uint64_t page = (uint64_t)getpagesize(), pages = strtoull(text, &rest, 10);
    return (struct process_memory){pages * page, strtoull(rest, NULL, 10) * page};
}

/* Open MPI, PMIx, MPICH, torchrun and srun. An inner launcher comes before one that may start it.
 */
int32_t process_rank(void) {
    static const char *const variables[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "RANK",
                                            "SLURM_PROCID"};
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *value = getenv(variables[i]);
        char *end = NULL;
        long rank = value && *value ? strtol(value, &end, 10) : -1;
        if (rank >= 0 && rank <= INT32_MAX && !*end)
            return (int32_t)rank;
    }
    return -1;
}
