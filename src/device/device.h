/* The choice of back end. */
#pragma once

#include "device/backend.h"

#include <pthread.h>

enum { DEVICE_COUNT = FTR_CUDA + 1 };

extern const struct backend cpu_backend, sim_backend;

/* Recursive. Guards each device's queue, and which copies of a buffer are current. */
extern pthread_mutex_t device_lock;

/* NULL, with the error set, if there is no such device here. */
const struct backend *device_open(const char *name);
/* For a device that has been opened. */
const struct backend *device_backend(ftr_device device);

/* Copies between host views, converting and broadcasting. */
void host_copy(const ftr_operand *to, const ftr_operand *from);
