/* use-after-free through a raw pointer. Freed buffers that user code has had an address in wait
 * here before they are reused: large ones behind a shield, and small ones full of poison. */
#pragma once

#include "check/zones.h"

extern pthread_mutex_t quarantine_lock;

/* Takes over a block of the arena, which `stack` frees. */
void quarantine_add(struct thread *thread, const struct record *owner, char *start, uint32_t stack);
/* Looks for stores to the latest small ones. After a call, it is that call that made them. */
void quarantine_check_recent(struct thread *thread, struct call *call, bool is_after);
void quarantine_check_all(struct thread *thread, uint32_t stack);
/* Lets every block go. False if there was none. */
bool quarantine_empty(struct thread *thread, uint32_t stack);
/* The buffer at or just beside a writable address. `freed` is where its memory went. */
bool quarantine_find(const char *address, struct record *owner, const char **start);
/* A store to the address has been reported, and is not to be found again. */
void quarantine_excuse(const char *address);
void quarantine_undo_overrun(const struct overrun *overrun);
/* For an operand that wraps memory of the arena, which may have been freed. */
void quarantine_check_wrap(struct thread *thread, struct call *call, const struct operand *operand);
