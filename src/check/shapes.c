#include "check/shapes.h"

#include "check/arena.h"
#include "check/peers.h"
#include "trace/journal.h"
#include "trace/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Large enough to share no page with a buffer. */
enum { SHELF_BYTES = 20 << 10 };

struct slot {
    ftr_hook_shape shape;
    uint32_t layout; /* 0 while it is free */
    struct slot *next_free;
};

/* Room for records of one rank. Never freed. */
struct shelf {
    char *start;
    size_t record_size, count;
    struct shelf *next;
    struct slot slots[];
};

pthread_mutex_t shapes_lock = PTHREAD_MUTEX_INITIALIZER;
static struct shelf *shelves;
static struct slot *free_slots[FTR_MAX_RANK + 1];

static void add_shelf(uint32_t rank) {
    int saved_errno = errno;
    size_t record_size = sizeof(int64_t[2]) * rank, count = SHELF_BYTES / record_size;
    struct shelf *shelf = malloc(sizeof *shelf + count * sizeof(struct slot));
    char *start = shelf ? arena_allocate(SHELF_BYTES) : NULL;
    errno = saved_errno;
    if (!start) {
        free(shelf);
        return;
    }
    peers_allow(start, SHELF_BYTES, mapping_distance(SHELF_BYTES, 1));
    *shelf = (struct shelf){start, record_size, count, shelves};
    shelves = shelf;
    while (count--) {
        const char *read_only = start + count * record_size + mapping_distance(SHELF_BYTES, 1);
        shelf->slots[count] = (struct slot){{(const int64_t *)read_only}, 0, free_slots[rank]};
        free_slots[rank] = &shelf->slots[count];
    }
}

static void write_record(const struct slot *slot) {
    const struct layout *layout = journal_find(slot->layout);
    int64_t *writable =
        (int64_t *)((uintptr_t)slot->shape.sizes - mapping_distance(SHELF_BYTES, 1));
    for (uint32_t i = 0; layout && i < 2 * layout->rank; i++)
        writable[i] = layout->sizes[i];
}

ftr_hook_shape *ftr_hook_shape_made(uint32_t layout_number) {
    const struct layout *layout = journal_find(layout_number);
    if (!layout || !layout->rank || !check_is_on(KIND_INPUT_MUTATED))
        return NULL;
    pthread_mutex_lock(&shapes_lock);
    if (!free_slots[layout->rank])
        add_shelf(layout->rank);
    struct slot *slot = free_slots[layout->rank];
    if (slot) {
        free_slots[layout->rank] = slot->next_free;
        slot->layout = layout_number;
        write_record(slot);
    }
    pthread_mutex_unlock(&shapes_lock);
    return slot ? &slot->shape : NULL;
}

void ftr_hook_shape_freed(ftr_hook_shape *shape) {
    struct slot *slot = (struct slot *)shape;
    if (!slot)
        return;
    uint32_t rank = ((const struct layout *)journal_find(slot->layout))->rank;
    pthread_mutex_lock(&shapes_lock);
    slot->layout = 0;
    slot->next_free = free_slots[rank];
    free_slots[rank] = slot;
    pthread_mutex_unlock(&shapes_lock);
}

static const struct shelf *shelf_at(const char *address) {
    const struct shelf *shelf = shelves;
    while (shelf && (size_t)(address - shelf->start) >= shelf->count * shelf->record_size)
        shelf = shelf->next;
    return shelf;
}

uint32_t shape_record_at(const char *address) {
    pthread_mutex_lock(&shapes_lock);
    const struct shelf *shelf = shelf_at(address);
    uint32_t layout =
        shelf ? shelf->slots[(size_t)(address - shelf->start) / shelf->record_size].layout : 0;
    pthread_mutex_unlock(&shapes_lock);
    return layout;
}

void shape_records_restore(const char *address) {
    pthread_mutex_lock(&shapes_lock);
    const struct shelf *shelf = shelf_at(address);
    for (size_t i = 0; shelf && i < shelf->count; i++)
        if (llabs(shelf->start + i * shelf->record_size - address) <
            PAGE_BYTES + (int64_t)shelf->record_size)
            write_record(&shelf->slots[i]);
    pthread_mutex_unlock(&shapes_lock);
}
