/* Limiting the delete guards to chosen sites. A site is a stack that frees and a stack that made
 * the array, so that one ftr_workspace_close is many sites. */
#pragma once

#include "registry/record.h"

#include <pthread.h>

extern pthread_mutex_t free_sites_lock;

/* Lists each new site in the trace, for `functrace bisect`. */
bool free_site_is_chosen(const struct record *record, uint32_t stack);
