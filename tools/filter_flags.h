/* The flags that fill in a struct filter, which is their input. */
#pragma once

#include "report/filter.h"

#include <argp.h>

/* All five; all but --step; and --step, --scope and --op. */
extern const struct argp filter_argp, site_filter_argp, event_filter_argp;
