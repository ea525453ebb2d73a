/* out-of-bounds: the red zones on both sides of a buffer in the arena. */
#pragma once

#include "check/arena.h"
#include "check/calls.h"

/* A buffer's memory, on the host or on a simulated device. */
struct guarded {
    char *start;
    uint64_t bytes;
    const struct layout *layout; /* its owner's, or NULL */
};

static inline struct guarded guarded_at(const struct record *owner, char *start) {
    return (struct guarded){start, owner->entry.bytes, journal_find(owner->entry.layout)};
}

void zones_paint(const struct guarded *buffer);

/* Stores that went on past the outer edge of a zone. */
struct overrun {
    const char *edge;
    bool backwards;
};

/* Paints the zones anew if the overrun has reached this buffer, and says whether it had. */
bool zones_undo_overrun(const struct guarded *buffer, const struct overrun *overrun);
/* For damage that no op in progress is known to have done; `stack` is where it is noticed. */
void zones_check(struct thread *thread, const struct record *owner, char *start, uint32_t stack);
/* Before and after an op. */
void zones_check_before(struct thread *thread, struct call *call);
void zones_check_after(struct thread *thread, struct call *call);
/* Of every live buffer. */
void zones_check_all(uint32_t stack);
