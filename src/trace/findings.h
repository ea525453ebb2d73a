/* Findings go into the journal as they are raised, so that they survive whatever follows. */
#pragma once

#include "trace/thread.h"

extern pthread_mutex_t findings_lock;

/* Starts a finding about an array, as of now. `record` may be NULL. */
void finding_begin(struct finding *finding, enum finding_kind kind, const struct thread *thread,
                   const struct record *record);
/* Returns the stored copy if this is the first at its site, for details that are learnt later. */
struct finding *finding_raise(const struct finding *finding);
/* Makes the finding this thread's last failure, and returns its status. */
ftr_status finding_fail(const struct finding *finding);
uint64_t findings_raised(void);
void findings_visit(void (*visit)(const struct finding *finding, void *context), void *context);
void findings_after_fork_in_child(void);
