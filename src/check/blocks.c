#include "check/blocks.h"

#include "check/peers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Fresh large blocks cost a page fault for each page, which is more than most ops do. */
enum { KEPT_BLOCKS = 64, KEPT_BYTES = 256 << 20 };

pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;
bool blocks_are_reused;

static struct kept {
    void *block;
    size_t size;
} kept[KEPT_BLOCKS]; /* oldest first */
static int kept_count;
static size_t kept_bytes;

void blocks_start(void) {
    blocks_are_reused = options.guard || !peer_is_watching;
}

/* posix_memalign wastes 128 bytes on a small block, and is slow. This wastes 80 at most, and
 * keeps the distance to malloc's pointer in the byte before the block. */
static bool is_aligned_by_hand(size_t size) {
    return size <= MAX_SMALL_BYTES && blocks_are_reused;
}

static void *obtain(size_t size) {
    if (options.guard)
        return arena_allocate(size);
    if (is_aligned_by_hand(size)) {
        uint8_t *room = malloc(size + 64), distance = 64 - (uintptr_t)room % 64;
        if (room)
            room[distance - 1] = distance;
        return room ? room + distance : NULL;
    }
    void *block;
    bool huge = size >= 2 * (size_t)CHUNK_BYTES;
    if (posix_memalign(&block, huge ? CHUNK_BYTES : 64, size) != 0)
        return NULL;
    if (huge)
        madvise(block, size, MADV_HUGEPAGE);
    return block;
}

static void give_back(void *block, size_t size) {
    if (options.guard)
        arena_free(block, size);
    else
        free((uint8_t *)block - (is_aligned_by_hand(size) ? ((uint8_t *)block)[-1] : 0));
}

static void *take_kept(int index) {
    void *block = kept[index].block;
    kept_bytes -= kept[index].size;
    memmove(&kept[index], &kept[index + 1], (size_t)(--kept_count - index) * sizeof *kept);
    return block;
}

static void keep_at_most(int count, size_t bytes) {
    while (kept_count > count || kept_bytes > bytes) {
        size_t size = kept[0].size;
        give_back(take_kept(0), size);
    }
}

static void *reuse(size_t size) {
    void *block = NULL;
    pthread_mutex_lock(&blocks_lock);
    for (int i = kept_count - 1; i >= 0 && !block; i--)
        if (kept[i].size == size)
            block = take_kept(i);
    pthread_mutex_unlock(&blocks_lock);
    if (block && options.guard)
        arena_set_idle(block, size, false);
    return block;
}

void *block_allocate_slowly(size_t bytes) {
    if (bytes > MAX_ARRAY_BYTES)
        return NULL;
    int saved_errno = errno;
    size_t size = !blocks_are_reused && bytes ? bytes : block_size(bytes);
    void *block = size > MAX_SMALL_BYTES ? reuse(size) : NULL;
    if (!block && !(block = obtain(size))) {
        pthread_mutex_lock(&blocks_lock);
        keep_at_most(0, 0);
        pthread_mutex_unlock(&blocks_lock);
        block = obtain(size);
    }
    errno = saved_errno;
    return block;
}

void block_free_slowly(void *block, size_t bytes) {
    int saved_errno = errno;
    size_t size = block_size(bytes);
    if (blocks_are_reused && size > MAX_SMALL_BYTES && size <= KEPT_BYTES) {
        if (options.guard)
            arena_set_idle(block, size, true);
        pthread_mutex_lock(&blocks_lock);
        keep_at_most(KEPT_BLOCKS - 1, KEPT_BYTES - size);
        kept[kept_count++] = (struct kept){block, size};
        kept_bytes += size;
        pthread_mutex_unlock(&blocks_lock);
    } else {
        give_back(block, size);
    }
    errno = saved_errno;
}
