/* Samples of the live set by site, which stay in the trace when the events do not. Counting at
 * each creation and free would slow them all, so a sample scans the registry instead, and samples
 * are spaced to take about a hundredth of the run's time. */
#pragma once

#include "trace/census.h"
#include "trace/file.h"
#include "trace/thread.h"

extern pthread_mutex_t timeline_lock;
/* More live bytes than this may be worth a sample. */
extern _Atomic int64_t timeline_peak;

/* Takes a sample, if one is due. */
void timeline_offer(struct thread *thread, enum sample_reason reason);
/* The largest live arrays that have one of these record flags, if any are given, as an
 * ENTRY_LARGEST; or 0. */
uint32_t timeline_list_largest(uint32_t flags, size_t most);
void timeline_after_fork_in_child(void);

static inline int64_t live_bytes_seen_by(const struct thread_totals *totals) {
    return atomic_load_explicit(&trace_header->live_bytes, memory_order_relaxed) +
           totals->held_bytes;
}

static inline void timeline_after_creation(struct thread *thread) {
    if (UNLIKELY(thread->block->totals.arrays_created >= thread->next_sample))
        timeline_offer(thread, SAMPLE_CREATION);
}

/* For an id that has just been freed, and whose record something else still holds. */
static inline void timeline_after_shared_free(struct thread *thread, const struct record *record) {
    if (record->entry.bytes >= PINNED_BYTES)
        timeline_offer(thread, SAMPLE_PINNED);
}

/* A peak is known to be one only when memory is about to go. */
static inline void timeline_before_free(struct thread *thread) {
    if (UNLIKELY(live_bytes_seen_by(&thread->block->totals) >
                 atomic_load_explicit(&timeline_peak, memory_order_relaxed)))
        timeline_offer(thread, SAMPLE_PEAK);
}
