/* Where a view's elements lie in its buffer. Offsets are in bytes. */
#pragma once

#include "trace/journal.h"

#include <string.h>

struct region {
    const struct layout *layout; /* NULL if it is unknown */
    int64_t offset;              /* of the first element */
};

static inline struct region region_of(const struct record *record) {
    return (struct region){journal_find(record->entry.layout), record->entry.offset};
}

static inline int64_t element_size(const struct layout *layout) {
    return dtype_size((ftr_dtype)layout->dtype);
}

/* A run is often one element, which is not worth a call. */
static inline void copy_run(void *to, const void *from, int64_t size) {
    if (size == 4)
        memcpy(to, from, 4);
    else if (size == 8)
        memcpy(to, from, 8);
    else
        memcpy(to, from, (size_t)size);
}

/* The number of the element that holds the byte at `offset` from the first, or -1. */
int64_t element_at_offset(const struct layout *layout, int64_t offset);
bool region_holds(struct region region, int64_t offset);
/* An unknown layout counts as the whole buffer in these two. */
bool regions_overlap(struct region a, struct region b);
bool covers_its_buffer(const struct record *record);
/* The number of the first element of `a` that is also in `b`, or -1. */
int64_t first_shared_element(struct region a, struct region b);

/* Walks the stretches of adjacent elements, by rising address. A broadcast axis counts once. */
struct runs {
    int64_t length, count; /* the bytes of each run, and how many there are */
    bool ordered;          /* false for strides that interleave, so that runs may go back */
    int rank;
    int64_t left, offset;
    struct run_axis {
        int64_t size, stride, index;
    } axes[FTR_MAX_RANK]; /* innermost first */
};

void runs_begin(struct runs *runs, const struct layout *layout);

/* Gives the next run's offset from the first element. */
static inline bool runs_next(struct runs *runs, int64_t *offset) {
    if (!runs->left)
        return false;
    runs->left--;
    *offset = runs->offset;
    for (struct run_axis *axis = runs->axes; axis < runs->axes + runs->rank; axis++) {
        runs->offset += axis->stride;
        if (++axis->index < axis->size)
            break;
        runs->offset -= axis->size * axis->stride;
        axis->index = 0;
    }
    return true;
}

/* Some elements of a view, by their offsets from its first. Begin with it zeroed. */
struct tally {
    int64_t count, lowest, highest;
};

static inline void tally_add(struct tally *tally, int64_t offset) {
    tally->lowest = !tally->count || offset < tally->lowest ? offset : tally->lowest;
    tally->highest = !tally->count || offset > tally->highest ? offset : tally->highest;
    tally->count++;
}

void finding_set_elements(struct finding *finding, const struct layout *layout, struct tally tally);
/* For out-of-bounds: the byte at `offset` from the first element. */
void finding_set_stray(struct finding *finding, const struct layout *layout, int64_t offset);
