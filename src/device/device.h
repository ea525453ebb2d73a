/* The choice of back end. */
#pragma once

#include "device/backend.h"

#include <functrace/hooks.h>
#include <pthread.h>

enum { DEVICE_COUNT = FTR_CUDA + 1 };

extern const struct backend cpu_backend, sim_backend;

/* Recursive. Guards each device's queue, and which copies of a buffer are current. */
extern pthread_mutex_t device_lock;
/* How many ops hold it. */
extern _Atomic int device_ops;

/* NULL, with the error set, if there is no such device here. */
const struct backend *device_open(const char *name);
/* For a device that has been opened. */
const struct backend *device_backend(ftr_device device);

/* Runs `work` over [0, count), in a range for each thread if `bytes` makes that worth while.
 * Ranges begin at multiples of `grain`. */
void parallel_for(int64_t count, int64_t grain, int64_t bytes, ftr_hook_work *work,
                  const void *context);
/* Copies between host views, converting and broadcasting. */
void host_copy(const ftr_operand *to, const ftr_operand *from);
