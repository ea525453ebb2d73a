/* From an address to the buffer that it belongs to. It takes time in proportion to the number of
 * arrays, so it is for explaining a fault. */
#pragma once

#include "check/calls.h"

struct place {
    struct record owner; /* a copy */
    const char *start;
    const char *address; /* the writable one */
    enum cause side;     /* before, after or inside */
    size_t distance;     /* 0 inside; 1 for the bytes next to the buffer */
    bool is_freed;
    bool is_near; /* inside, or no further off than its margin */
};

/* False if there is no buffer at all. `thread` may be NULL. */
bool locate(const struct thread *thread, const char *address, struct place *place);
/* Starts the finding for an access there: use-after-free, out-of-bounds, or else `otherwise`. */
void finding_begin_at(struct finding *finding, const struct thread *thread,
                      const struct place *place, enum finding_kind otherwise);
