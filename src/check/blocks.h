/* Host memory for buffers: from the arena when it is in use, else from malloc. Freed blocks
 * are kept for reuse, small ones by each thread and large ones in common. */
#pragma once

#include "check/arena.h"
#include "trace/options.h"
#include "trace/thread.h"

enum { BIN_BLOCKS = 15 };

struct block_cache {
    struct bin {
        size_t count;
        void *blocks[BIN_BLOCKS];
    } bins[SMALL_CLASSES];
};

extern pthread_mutex_t blocks_lock;
/* False when another tool must see each block's true size and true end of life. */
extern bool blocks_are_reused;

void blocks_start(void);
void *block_allocate_slowly(size_t bytes);
void block_free_slowly(void *block, size_t bytes);

static inline struct bin *bin_for(const struct thread *thread, size_t bytes) {
    return bytes <= MAX_SMALL_BYTES ? &thread->blocks->bins[small_class(block_size(bytes))] : NULL;
}

/* 64-byte aligned at every level, so that kernels take the same paths. NULL without memory. */
static inline void *block_allocate(const struct thread *thread, size_t bytes) {
    struct bin *bin = bin_for(thread, bytes);
    return LIKELY(bin && bin->count) ? bin->blocks[--bin->count] : block_allocate_slowly(bytes);
}

static inline void block_free(const struct thread *thread, void *block, size_t bytes) {
    struct bin *bin = bin_for(thread, bytes);
    if (LIKELY(bin && bin->count < BIN_BLOCKS && blocks_are_reused))
        bin->blocks[bin->count++] = block;
    else
        block_free_slowly(block, bytes);
}
