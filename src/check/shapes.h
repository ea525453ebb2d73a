/* Shape records in read-only memory. A store to one would change every array of that shape, so it
 * is undone once it has been reported. */
#pragma once

#include <pthread.h>
#include <stdint.h>

extern pthread_mutex_t shapes_lock;

/* The layout whose record is at a writable address, or 0. */
uint32_t shape_record_at(const char *address);
/* Puts right every record on that address's page. */
void shape_records_restore(const char *address);
