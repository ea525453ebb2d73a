/* AddressSanitizer and Valgrind. They see the arena as one valid mapping, so they are told which
 * parts are buffers. */
#pragma once

#include "formulas/hints.h"

#include <stdbool.h>
#include <stddef.h>

/* For code that must touch what those tools forbid, when functrace itself is built with them. */
#define UNSEEN_BY_SANITIZERS __attribute__((no_sanitize("address", "thread")))

extern bool peer_is_watching;

void peers_start(void);
/* These two cover each mapping of the range, `stride` apart. */
void peers_allow(const char *start, size_t size, size_t stride);
void peers_forbid(const char *start, size_t size, size_t stride);
/* For `to` that mremap will put in the place of `from`: Valgrind moves its marks with the pages. */
void peers_forbid_alike(const char *to, const char *from, size_t size, size_t stride);
/* Tells LeakSanitizer, which does not look in the registry, that this malloc block is no leak. */
void peers_excuse(const void *block);
void peers_copy_unseen(void *to, const void *from, size_t size);
void peers_warn_of_resuming(void);
void peers_set_reporting(bool on);

/* Between these, which nest, Valgrind reports nothing about this thread. */
static inline void peers_look_away(void) {
    if (UNLIKELY(peer_is_watching))
        peers_set_reporting(false);
}

static inline void peers_look_back(void) {
    if (UNLIKELY(peer_is_watching))
        peers_set_reporting(true);
}
