/* Guarded memory: blocks that also have read-only addresses. All bookkeeping is outside the
 * blocks, where a stray store cannot corrupt it. */
#pragma once

#include "check/segment.h"

#include <pthread.h>

enum {
    MAX_SMALL_BYTES = 16 << 10, /* larger blocks share no page */
    MAX_SHARED_BYTES = 8 << 20, /* larger blocks get a segment each */
    SEGMENT_BYTES = 32 << 20,
    SMALL_CLASSES = 28
};

extern pthread_mutex_t arena_lock;

/* Sizes step by 64 bytes up to 512, and then four times in each doubling. */
static inline size_t block_size(size_t bytes) {
    if (bytes <= 512)
        return bytes ? round_up(bytes, 64) : 64;
    if (bytes > MAX_SHARED_BYTES)
        return round_up(bytes, CHUNK_BYTES);
    return round_up(bytes, (size_t)1 << (61 - __builtin_clzl(bytes - 1)));
}

/* For a block size up to MAX_SMALL_BYTES. */
static inline int small_class(size_t size) {
    if (size <= 512)
        return (int)(size / 64) - 1;
    int shift = 61 - __builtin_clzl(size - 1);
    return 4 * (shift - 7) + (int)(size >> shift) + 3;
}

/* From an address in a buffer of this many bytes to the same place in an alias. */
static inline size_t alias_distance(size_t bytes, int alias) {
    return (size_t)(alias + 1) *
           (bytes > MAX_SHARED_BYTES ? round_up(bytes, CHUNK_BYTES) : SEGMENT_BYTES);
}

/* `size` comes from block_size. */
void *arena_allocate(size_t size);
void arena_free(void *block, size_t size);

struct alias_address {
    char *writable; /* the same byte's writable address */
    char *segment;  /* where the alias that holds the address begins */
    size_t segment_size;
};

/* False unless the address lies in a read-only alias. */
bool arena_resolve(const char *address, struct alias_address *result);

/* Around fork, with arena_lock held. The child gets a copy, at the same addresses. */
void arena_before_fork(void);
void arena_after_fork_in_parent(void);
bool arena_after_fork_in_child(void);
