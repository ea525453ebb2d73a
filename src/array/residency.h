/* Which copies of a buffer are current, the host's (primary) or a device's (special), and the
 * transfers that follow from that. Entries must be pinned. */
#pragma once

#include "array/array.h"
#include "device/device.h"

ftr_status host_acquire_slowly(ftr_hook_entry *entry, bool writing);

/* Makes the host copy current; `writing` makes it the only one. */
static inline ftr_status host_acquire(ftr_hook_entry *entry, bool writing) {
    return LIKELY(!state_of(entry->owner)->residency) ? FTR_OK
                                                      : host_acquire_slowly(entry, writing);
}

/* An op on a device holds the lock, so a call that races with it has to say so before it waits. */
static inline bool may_wait_for_an_op(void) {
    return UNLIKELY(atomic_load_explicit(&device_ops, memory_order_relaxed));
}

/* These need device_lock, from before the op's first transfer until after its last.
 *
 * The first gives the view's address on the device. Where the host copy has to stay current,
 * because it is the caller's or someone is writing another part of it, it sets *write_back for an
 * operand that is written: then call device_write_back, whether or not the kernel has written. */
ftr_status device_acquire(ftr_hook_entry *entry, const struct backend *backend, bool writing,
                          uint32_t op, void **first, bool *write_back);
ftr_status device_write_back(ftr_hook_entry *entry, const struct backend *backend, bool written);

/* Copies current bytes of a buffer, wherever they are, and leaves its copies as they were. */
bool residency_peek(const ftr_hook_entry *owner, void *to, int64_t start, size_t bytes);

void residency_release(ftr_hook_entry *owner);
