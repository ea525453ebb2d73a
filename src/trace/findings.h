/* Findings go into the journal as they are raised, so that they survive whatever follows. */
#pragma once

#include "trace/thread.h"

#include <string.h>

extern pthread_mutex_t findings_lock;

/* Starts a finding about an array, as of now. `thread` and `record` may be NULL. */
void finding_begin(struct finding *finding, enum finding_kind kind, const struct thread *thread,
                   const struct record *record);
/* Sets its step, scope and thread. */
void finding_stamp(struct finding *finding, const struct thread *thread);
/* Sets `hidden_by`. Returns the stored copy if this is the first at its site, for details that
 * are learnt later. */
struct finding *finding_raise(struct finding *finding);
bool finding_would_be_hidden(struct finding *finding);
/* Room for a finding that must be written without a lock. It counts once its count is set. */
struct finding *finding_reserve(enum finding_kind kind);
/* Makes the finding this thread's last failure, and returns its status. */
ftr_status finding_fail(const struct finding *finding);
/* How many have been raised and not suppressed. */
uint64_t findings_errors(void);
uint64_t findings_warnings(void);
void findings_visit(void (*visit)(const struct finding *finding, void *context), void *context);
void findings_after_fork_in_child(void);

static inline void finding_copy(struct finding *to, const struct finding *from) {
    memcpy(to, from, sizeof *to);
}

/* For one that has been raised. */
static inline bool finding_is_error(const struct finding *finding) {
    return !finding->hidden_by && !finding->site.is_warning;
}
