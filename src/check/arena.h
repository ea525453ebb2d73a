/* Guarded memory: blocks that have a margin on each side, and read-only addresses too. All
 * bookkeeping is outside the blocks, where a stray store cannot corrupt it. */
#pragma once

#include "check/segment.h"

#include <pthread.h>

enum {
    MAX_SMALL_BYTES = 16 << 10, /* larger blocks share no page */
    MAX_SHARED_BYTES = 8 << 20, /* larger blocks get a segment each */
    SEGMENT_BYTES = 32 << 20,
    SMALL_CLASSES = 28,
    LARGE_MARGIN = PAGE_BYTES / 2
};

extern pthread_mutex_t arena_lock;
extern size_t arena_small_margin;

/* Sizes step by 64 bytes up to 512, and then four times in each doubling. */
static inline size_t block_size(size_t bytes) {
    if (bytes <= 512)
        return bytes ? round_up(bytes, 64) : 64;
    if (bytes > MAX_SHARED_BYTES)
        return round_up(bytes + PAGE_BYTES, CHUNK_BYTES) - PAGE_BYTES;
    return round_up(bytes, (size_t)1 << (61 - __builtin_clzl(bytes - 1)));
}

/* For a block size up to MAX_SMALL_BYTES. */
static inline int small_class(size_t size) {
    if (size <= 512)
        return (int)(size / 64) - 1;
    int shift = 61 - __builtin_clzl(size - 1);
    return 4 * (shift - 7) + (int)(size >> shift) + 3;
}

static inline size_t block_margin(size_t bytes) {
    return bytes <= MAX_SMALL_BYTES ? arena_small_margin : LARGE_MARGIN;
}

/* From an address in a buffer of this many bytes to the same place in a mapping. */
static inline size_t mapping_distance(size_t bytes, int mapping) {
    return (size_t)mapping * mapping_stride(bytes > MAX_SHARED_BYTES
                                                ? block_size(bytes) + PAGE_BYTES
                                                : SEGMENT_BYTES);
}

/* The margin is a multiple of 32. */
void arena_start(size_t small_margin);
/* Small blocks get pages of their own, which can be protected, until this many have them. */
void arena_allow_solitary(int blocks);
/* `size` comes from block_size. */
void *arena_allocate(size_t size);
void arena_free(void *block, size_t size);
/* While a block is idle, fork need not copy it. */
void arena_set_idle(const char *block, size_t size, bool is_idle);
/* The pages that hold this block and no other; of size 0 if it shares its pages. */
struct range arena_own_pages(const char *block, size_t size);

struct arena_address {
    char *writable; /* the same byte's address in mapping 0 */
    int mapping;
    bool in_gap;        /* it lies after that mapping */
    struct range whole; /* that mapping */
};

/* False unless the address lies in the arena. */
bool arena_resolve(const char *address, struct arena_address *result);

/* Around fork, with arena_lock held. The child gets a copy, at the same addresses. */
void arena_before_fork(void);
void arena_after_fork_in_parent(void);
bool arena_after_fork_in_child(void);
