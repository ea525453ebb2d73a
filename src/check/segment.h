/* Memory that is mapped once for writing and several times more for reading only. Mapping k of an
 * address is address + k * mapping_stride(size). */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    PAGE_BYTES = 4096,
    CHUNK_BYTES = 2 << 20, /* a huge page */
    /* A trap opens whole pages of one alias. Inputs that share a page get different aliases, so
     * that each still traps at its own store. */
    ALIAS_COUNT = 3,
    MAPPINGS = 1 + ALIAS_COUNT
};

struct range {
    char *start;
    size_t size;
};

/* A gap lies around each mapping, so that a loop that runs away crashes there. */
static inline size_t mapping_stride(size_t size) {
    return size + CHUNK_BYTES;
}

/* The address space that a segment takes. */
static inline size_t segment_span(size_t size) {
    return CHUNK_BYTES + MAPPINGS * mapping_stride(size);
}

/* `size` is a multiple of CHUNK_BYTES. Returns the writable mapping, or NULL. */
char *segment_map(size_t size);
void segment_unmap(char *base, size_t size);
/* Backs the chunks from `at` on with huge pages, where the kernel can. */
void segment_commit(char *at, size_t bytes, size_t size);
void segment_decommit(char *at, size_t bytes);
/* Puts the memory of segment `from` at the addresses of segment `to`. */
bool segment_move(char *from, char *to, size_t size);

static inline size_t round_up(size_t value, size_t power_of_two) {
    return (value + power_of_two - 1) & ~(power_of_two - 1);
}
