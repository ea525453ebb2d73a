/* Reading a trace's events, a block at a time, so that memory does not follow their number. */
#include "report/memory.h"
#include "report/trace.h"

#include <string.h>

#include <unistd.h>
#include <xxhash.h>

struct cursor {
    const uint8_t *at, *end;
};

ALWAYS_INLINE bool take_number(struct cursor *cursor, uint64_t *number) {
    if (!UNLIKELY(cursor->at == cursor->end || *cursor->at >= 0x80)) {
        *number = *cursor->at++;
        return true;
    }
    uint64_t value = 0;
    for (int shift = 0; cursor->at < cursor->end && shift < 64; shift += 7) {
        uint8_t byte = *cursor->at++;
        value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) {
            *number = value;
            return true;
        }
    }
    return false;
}

static uint64_t signed_from(uint64_t number) {
    return number >> 1 ^ -(number & 1);
}

/* `times` is NULL unless the events are packed. */
ALWAYS_INLINE bool decode(struct cursor rest, struct cursor *times, uint64_t ticks,
                          void (*visit)(const struct event *event, void *context), void *context) {
    struct event event = {.ticks = ticks};
    for (uint64_t elapsed, stack, array = 0; rest.at < rest.end;) {
        int count = *rest.at >> EVENT_KIND_BITS;
        event.kind = *rest.at++ % (1U << EVENT_KIND_BITS);
        if (event.kind >= EVENT_END || !take_number(times ? times : &rest, &elapsed) ||
            !take_number(&rest, &stack))
            return false;
        memset(event.arguments, 0, sizeof event.arguments);
        for (int i = 0; i < count; i++) {
            if (!take_number(&rest, &event.arguments[i]))
                return false;
            if (times && argument_is_array(event.kind, i))
                event.arguments[i] = array += signed_from(event.arguments[i]);
        }
        event.ticks += times ? signed_from(elapsed) : elapsed;
        event.stack = (uint32_t)stack;
        if (event.kind != EVENT_CONTEXT) {
            visit(&event, context);
            continue;
        }
        event.thread = (uint32_t)event.arguments[0];
        event.step = (uint32_t)event.arguments[1];
        event.scope = (uint32_t)event.arguments[2];
    }
    return true;
}

static bool visit_packed(const struct placed *placed, uint8_t *room,
                         void (*visit)(const struct event *event, void *context), void *context) {
    uint64_t times;
    size_t size = unpack(placed->bytes, placed->size, room, MAX_UNPACKED_BYTES);
    if (size < sizeof times || (memcpy(&times, room, sizeof times), times > size - sizeof times))
        return false;
    const uint8_t *middle = room + sizeof times + times;
    return decode((struct cursor){middle, room + size},
                  &(struct cursor){room + sizeof times, middle}, 0, visit, context);
}

static bool visit_block(const struct placed *placed, struct event_block *block,
                        void (*visit)(const struct event *event, void *context), void *context) {
    memcpy(block, placed->bytes, sizeof *block);
    size_t used = block->used;
    bool whole = used <= BLOCK_CAPACITY && used <= placed->size - sizeof *block;
    if (whole)
        memcpy(block->bytes, placed->bytes + sizeof *block, used);
    /* A running process may have begun another block in this place meanwhile. */
    if (memcmp(placed->bytes + offsetof(struct event_block, serial), &placed->order, 8) != 0)
        return true;
    return whole &&
           (placed->form != BLOCK_STORED || XXH3_64bits(block->bytes, used) == block->checksum) &&
           decode((struct cursor){block->bytes, block->bytes + used}, NULL, block->ticks, visit,
                  context);
}

int compare_kept_events(const void *left, const void *right) {
    const struct kept_event *a = left, *b = right;
    if (a->event.ticks != b->event.ticks)
        return a->event.ticks < b->event.ticks ? -1 : 1;
    return a->arrival < b->arrival ? -1 : 1;
}

void progress_show(struct progress *progress, size_t done, size_t all) {
    int percent = (int)(100 * done / all);
    progress->began = progress->began ? progress->began : clock();
    if (progress->is_shown ? percent == progress->percent
                           : done == all || clock() - progress->began < CLOCKS_PER_SEC / 2 ||
                                 !isatty(STDERR_FILENO))
        return;
    progress->is_shown = true;
    progress->percent = percent;
    dprintf(STDERR_FILENO, done == all ? "\r\33[K" : "\rfunctrace: reading events, %d%%", percent);
}

void trace_visit_block(struct trace *trace, size_t index,
                       void (*visit)(const struct event *event, void *context), void *context) {
    const struct placed *placed = &trace->blocks[index];
    if (index > 0 && placed->order == placed[-1].order)
        return; /* a kill just after a block was stored leaves it in both places */
    if (!trace->block_room)
        trace->block_room = checked(malloc(MAX_UNPACKED_BYTES));
    bool whole = placed->form == BLOCK_PACKED
                     ? visit_packed(placed, trace->block_room, visit, context)
                     : visit_block(placed, trace->block_room, visit, context);
    trace->damaged |= !whole && !trace->running;
    trace_forget_pages(trace, placed->bytes, placed->size);
}

void trace_visit_events(struct trace *trace,
                        void (*visit)(const struct event *event, void *context), void *context) {
    struct progress progress = {0};
    for (size_t i = 0; i < trace->block_count; i++) {
        trace_visit_block(trace, i, visit, context);
        progress_show(&progress, i + 1, trace->block_count);
    }
}
