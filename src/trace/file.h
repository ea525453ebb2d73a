/* The trace file. What must survive a kill is written through shared mappings of it. When nothing
 * is recorded, or the file cannot grow, the same calls give private memory. */
#pragma once

#include "trace/format.h"

#include <pthread.h>

/* Never NULL once started. */
extern struct trace_header *trace_header;
/* The innermost of the tracer's locks. */
extern pthread_mutex_t file_lock;

void file_start(void);
/* A zeroed extent with room for `size` bytes after its header, mapped for ever; or NULL. */
struct extent *file_map_extent(enum extent_kind kind, size_t size, uint32_t first_slot);
/* Stores a copy of a full block, over the oldest one once the limit is reached. */
void file_store_block(const struct extent *thread_extent);
/* Something was left out for lack of memory: says so, and marks the trace as partial. */
void file_lacks_memory(void);
/* Improves the measure of the clock's rate. */
void file_calibrate(void);
/* -1 if there is no file, or the program has closed it. */
int file_descriptor(void);
/* NULL if the trace is not kept. */
const char *file_path(void);

/* Around fork, with file_lock held. The child carries on in a file of its own. */
void file_before_fork(void);
void file_after_fork_in_parent(void);
bool file_after_fork_in_child(void);

static inline uint64_t clock_ticks(void) {
    return __builtin_ia32_rdtsc();
}
