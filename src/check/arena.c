#include "check/arena.h"

#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

enum {
    SEGMENT_PAGES = SEGMENT_BYTES / PAGE_BYTES,
    CHUNK_PAGES = CHUNK_BYTES / PAGE_BYTES,
    SEGMENT_CHUNKS = SEGMENT_BYTES / CHUNK_BYTES,
    SLAB_BYTES = 64 << 10,
    SLAB_PAGES = SLAB_BYTES / PAGE_BYTES,
    MAX_IDLE_CHUNKS = 8 /* empty chunks kept for reuse */
};

/* Small blocks of one size. A slab with a free block is on its class's list. */
struct slab {
    char *base;
    uint32_t used_count;
    uint64_t used[SLAB_BYTES / 64 / 64];
    struct slab *prev, *next;
};

struct page_map {
    uint64_t used[SEGMENT_PAGES / 64];
    size_t refused; /* no run of this many pages was free when last asked; 0 if unknown */
    uint16_t chunk_pages[SEGMENT_CHUNKS];
    bool committed[SEGMENT_CHUNKS];
    struct slab slabs[SEGMENT_BYTES / SLAB_BYTES];
};

struct segment {
    char *base, *fork_copy;
    size_t size;
    struct page_map *pages; /* NULL if the segment is one block */
    struct segment *prev, *next;
};

/* Error-checking, so that a stack overflow in here cannot deadlock the fault handler. */
pthread_mutex_t arena_lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static struct segment *segments;
static void *segment_tree;
static struct slab *open_slabs[SMALL_CLASSES];
static int idle_chunks;

/* Ranges that intersect are equal, so an empty range finds the segment that holds it. */
static int compare_ranges(const void *left, const void *right) {
    const struct segment *a = left, *b = right;
    uintptr_t a_base = (uintptr_t)a->base, b_base = (uintptr_t)b->base;
    if (a_base < b_base)
        return a_base + (1 + ALIAS_COUNT) * a->size <= b_base ? -1 : 0;
    return a_base > b_base && b_base + (1 + ALIAS_COUNT) * b->size <= a_base;
}

static struct segment *segment_at(const char *address) {
    struct segment key = {.base = (char *)address};
    struct segment **found = tfind(&key, &segment_tree, compare_ranges);
    return found ? *found : NULL;
}

static void destroy_segment(struct segment *segment) {
    if (segment->base)
        segment_unmap(segment->base, segment->size);
    free(segment->pages);
    free(segment);
}

static struct segment *add_segment(size_t size, bool shared) {
    struct segment *segment = calloc(1, sizeof *segment);
    if (!segment)
        return NULL;
    segment->size = size;
    segment->base = segment_map(size);
    segment->pages = shared ? calloc(1, sizeof *segment->pages) : NULL;
    if (!segment->base || (shared && !segment->pages) ||
        !tsearch(segment, &segment_tree, compare_ranges)) {
        destroy_segment(segment);
        return NULL;
    }
    DL_APPEND(segments, segment);
    return segment;
}

/* The first index from `at` on whose bit equals `value`, or `end`. */
static size_t find_bit(const uint64_t *bits, size_t at, size_t end, bool value) {
    for (; at < end; at = at / 64 * 64 + 64) {
        uint64_t word = (value ? bits[at / 64] : ~bits[at / 64]) >> at % 64;
        if (word)
            return at + __builtin_ctzl(word) < end ? at + __builtin_ctzl(word) : end;
    }
    return end;
}

static void flip_bit(uint64_t *bits, size_t at) {
    bits[at / 64] ^= (uint64_t)1 << at % 64;
}

static void take_page(struct segment *segment, size_t page) {
    struct page_map *map = segment->pages;
    size_t chunk = page / CHUNK_PAGES;
    flip_bit(map->used, page);
    if (map->chunk_pages[chunk]++)
        return;
    if (map->committed[chunk])
        idle_chunks--;
    else
        segment_commit(segment->base + chunk * CHUNK_BYTES, CHUNK_BYTES, segment->size);
    map->committed[chunk] = true;
}

static void give_page(struct segment *segment, size_t page) {
    struct page_map *map = segment->pages;
    size_t chunk = page / CHUNK_PAGES;
    flip_bit(map->used, page);
    map->refused = 0;
    if (--map->chunk_pages[chunk])
        return;
    map->committed[chunk] = idle_chunks < MAX_IDLE_CHUNKS;
    if (map->committed[chunk])
        idle_chunks++;
    else
        segment_decommit(segment->base + chunk * CHUNK_BYTES, CHUNK_BYTES);
}

static char *take_run(struct segment *segment, size_t count, size_t alignment) {
    struct page_map *map = segment->pages;
    if (!map || (map->refused && count >= map->refused))
        return NULL;
    for (size_t first = 0;;) {
        first = round_up(find_bit(map->used, first, SEGMENT_PAGES, false), alignment);
        if (first + count > SEGMENT_PAGES) {
            map->refused = count;
            return NULL;
        }
        size_t taken = find_bit(map->used, first, first + count, true);
        if (taken == first + count) {
            for (size_t page = first; page < taken; page++)
                take_page(segment, page);
            return segment->base + first * PAGE_BYTES;
        }
        first = taken;
    }
}

static char *take_pages(size_t count, size_t alignment) {
    struct segment *segment;
    DL_FOREACH (segments, segment) {
        char *run = take_run(segment, count, alignment);
        if (run)
            return run;
    }
    segment = add_segment(SEGMENT_BYTES, true);
    return segment ? take_run(segment, count, alignment) : NULL;
}

static void give_pages(struct segment *segment, const char *run, size_t count) {
    for (size_t page = (size_t)(run - segment->base) / PAGE_BYTES; count--; page++)
        give_page(segment, page);
}

static struct slab *slab_at(const struct segment *segment, const char *address) {
    return &segment->pages->slabs[(address - segment->base) / SLAB_BYTES];
}

static char *take_small(size_t size) {
    struct slab **list = &open_slabs[small_class(size)], *slab = *list;
    if (!slab) {
        char *base = take_pages(SLAB_PAGES, SLAB_PAGES);
        if (!base)
            return NULL;
        slab = slab_at(segment_at(base), base);
        slab->base = base;
        DL_PREPEND(*list, slab);
    }
    size_t index = find_bit(slab->used, 0, SLAB_BYTES / size, false);
    flip_bit(slab->used, index);
    if (++slab->used_count == SLAB_BYTES / size)
        DL_DELETE(*list, slab);
    return slab->base + index * size;
}

static void give_small(struct segment *segment, const char *block, size_t size) {
    struct slab **list = &open_slabs[small_class(size)], *slab = slab_at(segment, block);
    flip_bit(slab->used, (size_t)(block - slab->base) / size);
    if (slab->used_count-- == SLAB_BYTES / size)
        DL_PREPEND(*list, slab);
    if (slab->used_count == 0) {
        DL_DELETE(*list, slab);
        give_pages(segment, slab->base, SLAB_PAGES);
    }
}

void *arena_allocate(size_t size) {
    char *block;
    pthread_mutex_lock(&arena_lock);
    if (size <= MAX_SMALL_BYTES) {
        block = take_small(size);
    } else if (size <= MAX_SHARED_BYTES) {
        block = take_pages(size / PAGE_BYTES, 1);
    } else {
        struct segment *segment = add_segment(size, false);
        block = segment ? segment->base : NULL;
    }
    pthread_mutex_unlock(&arena_lock);
    if (block && size > MAX_SHARED_BYTES)
        segment_commit(block, size, size);
    return block;
}

void arena_free(void *block, size_t size) {
    pthread_mutex_lock(&arena_lock);
    struct segment *segment = segment_at(block);
    if (size <= MAX_SMALL_BYTES) {
        give_small(segment, block, size);
    } else if (size <= MAX_SHARED_BYTES) {
        give_pages(segment, block, size / PAGE_BYTES);
    } else {
        tdelete(segment, &segment_tree, compare_ranges);
        DL_DELETE(segments, segment);
        destroy_segment(segment);
    }
    pthread_mutex_unlock(&arena_lock);
}

bool arena_resolve(const char *address, struct alias_address *result) {
    if (pthread_mutex_lock(&arena_lock) != 0)
        return false;
    const struct segment *segment = segment_at(address);
    size_t offset = segment ? (size_t)(address - segment->base) : 0;
    bool is_alias = segment && offset >= segment->size;
    if (is_alias)
        *result = (struct alias_address){segment->base + offset % segment->size,
                                         (char *)address - offset % segment->size, segment->size};
    pthread_mutex_unlock(&arena_lock);
    return is_alias;
}

/* A private mapping, or a copy made in the child, would see the parent's later stores. */
void arena_before_fork(void) {
    struct segment *segment;
    DL_FOREACH (segments, segment) {
        segment->fork_copy = segment_map(segment->size);
        for (size_t at = 0; segment->fork_copy && at < segment->size; at += CHUNK_BYTES) {
            if (segment->pages && !segment->pages->chunk_pages[at / CHUNK_BYTES])
                continue;
            segment_commit(segment->fork_copy + at, CHUNK_BYTES, segment->size);
            memcpy(segment->fork_copy + at, segment->base + at, CHUNK_BYTES);
        }
    }
}

void arena_after_fork_in_parent(void) {
    struct segment *segment;
    DL_FOREACH (segments, segment)
        if (segment->fork_copy)
            segment_unmap(segment->fork_copy, segment->size);
}

bool arena_after_fork_in_child(void) {
    /* The child's thread id is not the one that holds the lock, so it could not unlock it. */
    static const pthread_mutex_t unlocked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    memcpy(&arena_lock, &unlocked, sizeof unlocked);
    pthread_mutex_lock(&arena_lock);
    struct segment *segment;
    DL_FOREACH (segments, segment)
        if (!segment->fork_copy || !segment_move(segment->fork_copy, segment->base, segment->size))
            return false;
    return true;
}
