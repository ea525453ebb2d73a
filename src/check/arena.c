#include "check/arena.h"

#include "check/peers.h"
#include "trace/system.h"

#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <utlist.h>

enum {
    SEGMENT_PAGES = SEGMENT_BYTES / PAGE_BYTES,
    CHUNK_PAGES = CHUNK_BYTES / PAGE_BYTES,
    SEGMENT_CHUNKS = SEGMENT_BYTES / CHUNK_BYTES,
    SLAB_BYTES = 128 << 10,
    SLAB_PAGES = SLAB_BYTES / PAGE_BYTES,
    MAX_IDLE_CHUNKS = 8 /* empty chunks kept for reuse */
};

/* Small blocks of one size. A slab with a free block is on its class's list. */
struct slab {
    char *first; /* block */
    uint32_t used_count;
    uint64_t used[SLAB_BYTES / 128 / 64];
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
    bool is_idle;           /* that block's contents do not matter */
    struct segment *prev, *next;
};

/* Error-checking, so that a stack overflow in here cannot deadlock the fault handler. */
pthread_mutex_t arena_lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static struct segment *segments;
static void *segment_tree;
static struct slab *open_slabs[SMALL_CLASSES];
static int idle_chunks, solitary_blocks, most_solitary;
static size_t address_space;
static _Atomic uintptr_t lowest = UINTPTR_MAX, highest; /* spare most other addresses the lock */
size_t arena_small_margin;

void arena_start(size_t small_margin) {
    arena_small_margin = small_margin;
}

void arena_allow_solitary(int blocks) {
    pthread_mutex_lock(&arena_lock);
    most_solitary = blocks;
    pthread_mutex_unlock(&arena_lock);
}

static size_t extent_of(const struct segment *segment) {
    return segment->size ? MAPPINGS * mapping_stride(segment->size) : 0;
}

/* Ranges that intersect are equal, so an empty range finds the segment that holds it. */
static int compare_ranges(const void *left, const void *right) {
    const struct segment *a = left, *b = right;
    uintptr_t a_base = (uintptr_t)a->base, b_base = (uintptr_t)b->base;
    if (a_base < b_base)
        return a_base + extent_of(a) <= b_base ? -1 : 0;
    return a_base > b_base && b_base + extent_of(b) <= a_base;
}

static struct segment *segment_at(const char *address) {
    struct segment key = {.base = (char *)address};
    struct segment **found = tfind(&key, &segment_tree, compare_ranges);
    return found ? *found : NULL;
}

static void destroy_segment(struct segment *segment) {
    if (segment->base) {
        peers_allow(segment->base, segment->size, mapping_stride(segment->size));
        segment_unmap(segment->base, segment->size);
    }
    address_space -= segment_span(segment->size);
    free(segment->pages);
    free(segment);
}

/* Under ulimit -v the arena takes at most a quarter of what the program has not, since the
 * program may yet need it, and so does the copy at fork. */
static bool may_grow(size_t size) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return true;
    size_t wanted = 4 * (address_space + segment_span(size));
    return wanted <= limit.rlim_cur &&
           wanted + process_memory().address_space <= limit.rlim_cur + address_space;
}

static struct segment *add_segment(size_t size, bool shared) {
    struct segment *segment = may_grow(size) ? calloc(1, sizeof *segment) : NULL;
    if (!segment)
        return NULL;
    address_space += segment_span(size);
    segment->size = size;
    segment->base = segment_map(size);
    segment->pages = shared ? calloc(1, sizeof *segment->pages) : NULL;
    if (!segment->base || (shared && !segment->pages) ||
        !tsearch(segment, &segment_tree, compare_ranges)) {
        destroy_segment(segment);
        return NULL;
    }
    DL_APPEND(segments, segment);
    lowest = lowest < (uintptr_t)segment->base ? lowest : (uintptr_t)segment->base;
    highest = highest > (uintptr_t)segment->base + extent_of(segment)
                  ? highest
                  : (uintptr_t)segment->base + extent_of(segment);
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

/* A slab's block is 64-byte aligned, so the first one's margin begins this far into the slab. */
static size_t slab_lead(void) {
    return round_up(arena_small_margin, 64);
}

static size_t slab_stride(size_t size) {
    return size + 2 * arena_small_margin;
}

static size_t slab_capacity(size_t size) {
    return (SLAB_BYTES - slab_lead()) / slab_stride(size);
}

static char *take_small(size_t size) {
    struct slab **list = &open_slabs[small_class(size)], *slab = *list;
    if (!slab) {
        char *base = take_pages(SLAB_PAGES, SLAB_PAGES);
        if (!base)
            return NULL;
        slab = slab_at(segment_at(base), base);
        slab->first = base + slab_lead();
        DL_PREPEND(*list, slab);
    }
    size_t index = find_bit(slab->used, 0, slab_capacity(size), false);
    flip_bit(slab->used, index);
    if (++slab->used_count == slab_capacity(size))
        DL_DELETE(*list, slab);
    return slab->first + index * slab_stride(size);
}

static void give_small(struct segment *segment, const char *block, size_t size) {
    struct slab **list = &open_slabs[small_class(size)], *slab = slab_at(segment, block);
    flip_bit(slab->used, (size_t)(block - slab->first) / slab_stride(size));
    if (slab->used_count-- == slab_capacity(size))
        DL_PREPEND(*list, slab);
    if (slab->used_count == 0) {
        DL_DELETE(*list, slab);
        give_pages(segment, slab->first - slab_lead(), SLAB_PAGES);
    }
}

static size_t pages_for(size_t size) {
    return round_up(size + 2 * round_up(block_margin(size), 64), PAGE_BYTES) / PAGE_BYTES;
}

/* Each begins at another place in its page, or they would all compete for the same cache sets. */
static char *take_solitary(size_t size) {
    char *run = take_pages(pages_for(size), 1);
    if (!run)
        return NULL;
    size_t slack = pages_for(size) * PAGE_BYTES - size - 2 * slab_lead();
    size_t places = (slack < LARGE_MARGIN ? slack : LARGE_MARGIN) / 64 + 1;
    return run + slab_lead() + (size_t)solitary_blocks++ * 5 % places * 64;
}

static char *take_large(size_t size) {
    if (size <= MAX_SHARED_BYTES)
        return take_pages(pages_for(size), 1);
    struct segment *segment = add_segment(size + PAGE_BYTES, false);
    return segment ? segment->base : NULL;
}

void *arena_allocate(size_t size) {
    pthread_mutex_lock(&arena_lock);
    char *taken = size > MAX_SMALL_BYTES            ? take_large(size)
                  : solitary_blocks < most_solitary ? take_solitary(size)
                                                    : take_small(size);
    pthread_mutex_unlock(&arena_lock);
    /* The last chunk is left to small pages, since it may hold only the margin. */
    if (taken && size > MAX_SHARED_BYTES)
        segment_commit(taken, size + PAGE_BYTES - CHUNK_BYTES, size + PAGE_BYTES);
    return taken && size > MAX_SMALL_BYTES ? taken + LARGE_MARGIN : taken;
}

static struct range own_pages(const struct segment *segment, const char *block, size_t size) {
    bool in_slab = size <= MAX_SMALL_BYTES && slab_at(segment, block)->used_count;
    return (struct range){(char *)block - (uintptr_t)block % PAGE_BYTES,
                          in_slab ? 0 : pages_for(size) * PAGE_BYTES};
}

struct range arena_own_pages(const char *block, size_t size) {
    pthread_mutex_lock(&arena_lock);
    struct range pages = own_pages(segment_at(block), block, size);
    pthread_mutex_unlock(&arena_lock);
    return pages;
}

void arena_set_idle(const char *block, size_t size, bool is_idle) {
    if (size <= MAX_SHARED_BYTES)
        return;
    pthread_mutex_lock(&arena_lock);
    segment_at(block)->is_idle = is_idle;
    pthread_mutex_unlock(&arena_lock);
}

void arena_free(void *block, size_t size) {
    pthread_mutex_lock(&arena_lock);
    struct segment *segment = segment_at(block);
    struct range pages = own_pages(segment, block, size);
    if (!pages.size) {
        give_small(segment, block, size);
    } else if (size <= MAX_SHARED_BYTES) {
        give_pages(segment, pages.start, pages.size / PAGE_BYTES);
        solitary_blocks -= size <= MAX_SMALL_BYTES;
    } else {
        tdelete(segment, &segment_tree, compare_ranges);
        DL_DELETE(segments, segment);
        destroy_segment(segment);
    }
    pthread_mutex_unlock(&arena_lock);
}

bool arena_resolve(const char *address, struct arena_address *result) {
    if ((uintptr_t)address < lowest || (uintptr_t)address >= highest ||
        pthread_mutex_lock(&arena_lock) != 0)
        return false;
    const struct segment *segment = segment_at(address);
    if (segment) {
        size_t stride = mapping_stride(segment->size), distance = (size_t)(address - segment->base);
        size_t offset = distance % stride;
        *result = (struct arena_address){segment->base + offset,
                                         (int)(distance / stride),
                                         offset >= segment->size,
                                         {(char *)address - offset, segment->size}};
    }
    pthread_mutex_unlock(&arena_lock);
    return segment != NULL;
}

/* A private mapping, or a copy made in the child, would see the parent's later stores. */
void arena_before_fork(void) {
    struct segment *segment;
    DL_FOREACH (segments, segment) {
        segment->fork_copy = segment_map(segment->size);
        for (size_t at = 0; segment->fork_copy && !segment->is_idle && at < segment->size;
             at += CHUNK_BYTES) {
            if (segment->pages && !segment->pages->chunk_pages[at / CHUNK_BYTES])
                continue;
            segment_commit(segment->fork_copy + at, CHUNK_BYTES, segment->size);
            peers_copy_unseen(segment->fork_copy + at, segment->base + at, CHUNK_BYTES);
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
