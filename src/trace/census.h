/* Adding up a live set by site. Built into the tracer, which stores such totals as the program
 * runs, and into the reader, which takes the last from the records. */
#pragma once

#include "trace/format.h"

#include <uthash.h>

/* A buffer is pinned if its own id is freed and its views show at most this share of it. */
enum { PINNED_BYTES = 64 << 10, PINNED_SHARE = 16 };

struct counted_site {
    struct site_total total;
    struct site_total stored; /* for the owner of the census to use */
    UT_hash_handle hh;        /* keyed by total.site */
};

/* Begin with it zeroed. Without memory, a site or a buffer is left out. */
struct census {
    struct counted_site *sites, *latest;
    struct pinned_buffer *pinned;
    uint64_t arrays, bytes;
};

/* Sets every total to 0. */
void census_begin(struct census *census);
/* For each record that something holds. `owner` and `layout` are for a view, and may be NULL. */
void census_add(struct census *census, const struct record *record, const struct record *owner,
                const struct layout *layout);
void census_end(struct census *census);
/* Adds it if it is new. NULL without memory. */
struct counted_site *census_site(struct census *census, const struct live_site *key);
void census_drop(struct census *census, struct counted_site *site);
void census_free(struct census *census);
