#include "report/export_order.h"

#include "report/memory.h"

/* A block is decoded only while the merge is between its first event and its last. */
struct block {
    size_t index;
    uint64_t ticks; /* of its next event */
    struct kept_event *events;
    size_t count, visited;
    bool out_of_order; /* it joins several threads' events */
};

static void note_start(const struct event *event, void *context) {
    struct block *block = context;
    block->ticks = event->ticks < block->ticks ? event->ticks : block->ticks;
}

static void keep(const struct event *event, void *context) {
    struct block *block = context;
    block->events = grow(block->events, block->count, sizeof *block->events);
    block->out_of_order |=
        block->count && event->ticks < block->events[block->count - 1].event.ticks;
    block->events[block->count] = (struct kept_event){*event, block->count};
    block->count++;
}

static void decode(struct trace *trace, struct block *block) {
    trace_visit_block(trace, block->index, keep, block);
    if (block->out_of_order)
        qsort(block->events, block->count, sizeof *block->events, compare_kept_events);
}

/* Equal times go by the blocks' order, which keeps each thread's own. */
static int compare_blocks(const void *left, const void *right) {
    const struct block *a = left, *b = right;
    if (a->ticks != b->ticks)
        return a->ticks < b->ticks ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

void visit_events_by_time(struct trace *trace,
                          void (*visit)(const struct event *event, void *context), void *context) {
    size_t count = trace->block_count;
    struct block *blocks = checked(calloc(count + 1, sizeof *blocks));
    for (size_t i = 0; i < count; i++) {
        blocks[i] = (struct block){.index = i, .ticks = UINT64_MAX};
        trace_visit_block(trace, i, note_start, &blocks[i]);
    }
    qsort(blocks, count, sizeof *blocks, compare_blocks);

    struct progress progress = {0};
    /* Blocks before `done` are finished, and those from `waiting` on are not yet decoded. */
    for (size_t done = 0, waiting = 0; done < count;) {
        struct block *next = &blocks[done];
        for (size_t i = done + 1; i <= waiting && i < count; i++)
            next = compare_blocks(&blocks[i], next) < 0 ? &blocks[i] : next;
        if (next == &blocks[waiting])
            decode(trace, &blocks[waiting++]);
        else
            visit(&next->events[next->visited++].event, context);
        if (next->visited < next->count) {
            next->ticks = next->events[next->visited].event.ticks;
        } else {
            free(next->events);
            *next = blocks[done++];
            progress_show(&progress, done, count);
        }
    }
    free(blocks);
}
