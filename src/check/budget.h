/* memory-limit: the limits on host and device bytes, and allocations that are made to fail. They
 * hold at every level; only the finding needs one. */
#pragma once

#include "trace/thread.h"

struct request {
    uint64_t bytes;
    uint32_t layout, op, stack; /* 0 where unknown */
    bool on_device;
};

/* Counts the bytes, or fails the request and returns false. */
bool budget_take(struct thread *thread, const struct request *request);
void budget_give(uint64_t bytes, bool on_device);
/* Fails a request that the system could not meet. */
ftr_status budget_exhausted(struct thread *thread, const struct request *request)
    __attribute__((cold));
