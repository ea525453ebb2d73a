#include "report/trace.h"

#include "report/memory.h"

#include <string.h>
#include <xxhash.h>

const void *trace_entry(const struct trace *trace, uint64_t number, enum entry_kind kind) {
    const struct entry *entry = number < trace->entry_count ? trace->entries[number] : NULL;
    return entry && entry->kind == kind ? entry + 1 : NULL;
}

static const void *find_entry(const void *trace, uint64_t number, enum entry_kind kind) {
    return trace_entry(trace, number, kind);
}

size_t trace_entry_size(const void *payload) {
    return ((const struct entry *)payload)[-1].size;
}

static bool entry_is_sound(const struct entry *entry) {
    const char *payload = (const char *)(entry + 1);
    const struct layout *layout = (const struct layout *)payload;
    const struct module_entry *module = (const struct module_entry *)payload;
    size_t size = entry->size;
    switch (entry->kind) {
    case ENTRY_NAME:
        return size && !payload[size - 1];
    case ENTRY_LAYOUT:
        return size >= sizeof *layout && dtype_is_valid((ftr_dtype)layout->dtype) &&
               layout->rank <= FTR_MAX_RANK && size == sizeof *layout + 16 * (size_t)layout->rank;
    case ENTRY_MODULE:
        return size > sizeof *module && !payload[size - 1] && module->build_id_size <= MAX_BUILD_ID;
    case ENTRY_STACK:
        return size % 8 == 0 && size / 8 <= MAX_FRAMES;
    case ENTRY_FINDING:
        return size == sizeof(struct finding) &&
               !kind_is_derived(((const struct finding *)payload)->site.kind);
    case ENTRY_TOTALS:
        return size % sizeof(struct site_total) == 0;
    case ENTRY_SAMPLE:
        return size == sizeof(struct sample);
    case ENTRY_RULE:
        return size > sizeof(struct rule) && !payload[size - 1];
    case ENTRY_LARGEST:
        return size % sizeof(struct large_array) == 0;
    case ENTRY_FREE_SITE:
        return size == sizeof(struct free_site);
    default:
        return false;
    }
}

static void add_entry(struct trace *trace, struct entry *entry) {
    trace->entries = grow(trace->entries, trace->entry_count, sizeof(struct entry *));
    trace->entries[trace->entry_count++] = entry;
}

/* Entries are known by their place, so after a break in the chain no later one can be trusted. */
static bool read_journal(struct trace *trace, const uint8_t *at, size_t left) {
    while (left) {
        struct entry header;
        if (left < sizeof header)
            return false;
        memcpy(&header, at, sizeof header);
        size_t room = sizeof header + ((size_t)header.size + 7) / 8 * 8;
        if (room > left || !header.kind)
            return false;
        struct entry *entry = memcpy(checked(malloc(room)), at, room);
        *entry = header;
        if (!entry_is_sound(entry)) {
            trace->damaged = true;
            free(entry);
            entry = NULL;
        }
        add_entry(trace, entry);
        at += room;
        left -= room;
    }
    return true;
}

static void add_totals(struct thread_totals *sum, const struct thread_totals *part) {
    sum->arrays_created += part->arrays_created;
    sum->ops_run += part->ops_run;
    sum->unguarded_inputs += part->unguarded_inputs;
    sum->unguarded_copies += part->unguarded_copies;
    sum->uploads += part->uploads;
    sum->downloads += part->downloads;
    sum->peak_bytes = part->peak_bytes > sum->peak_bytes ? part->peak_bytes : sum->peak_bytes;
}

static void add_block(struct trace *trace, size_t offset, size_t size, bool stored) {
    struct event_block block;
    if (size < sizeof block)
        return;
    memcpy(&block, trace->bytes + offset, sizeof block);
    if (!stored)
        add_totals(&trace->totals, &block.totals);
    trace->blocks = grow(trace->blocks, trace->block_count, sizeof *trace->blocks);
    trace->blocks[trace->block_count++] = (struct placed){offset, size, block.serial, stored};
}

static int compare_placed(const void *left, const void *right) {
    const struct placed *a = left, *b = right;
    return a->order != b->order ? (a->order > b->order) - (a->order < b->order)
                                : a->stored - b->stored;
}

static void read_extents(struct trace *trace) {
    bool journal_whole = true;
    size_t at = TRACE_PAGE;
    while (trace->size - at >= sizeof(struct extent)) {
        struct extent extent;
        memcpy(&extent, trace->bytes + at, sizeof extent);
        if (!extent.kind || extent.size < TRACE_PAGE || extent.size % TRACE_PAGE)
            break;
        size_t size = extent.size < trace->size - at ? extent.size : trace->size - at;
        size_t offset = at + sizeof extent, room = size - sizeof extent;
        trace->damaged |= size < extent.size || extent.kind > EXTENT_EVENTS;
        if (extent.kind == EXTENT_JOURNAL && journal_whole) {
            size_t used = extent.used;
            journal_whole = read_journal(trace, trace->bytes + offset, used < room ? used : room) &&
                            used <= room;
        } else if (extent.kind == EXTENT_RECORDS) {
            trace->segments = grow(trace->segments, trace->segment_count, sizeof *trace->segments);
            trace->segments[trace->segment_count++] =
                (struct placed){offset, room, extent.first_slot, false};
        } else if (extent.kind == EXTENT_THREAD || extent.kind == EXTENT_EVENTS) {
            add_block(trace, offset, room, extent.kind == EXTENT_EVENTS);
        }
        if (extent.kind == EXTENT_THREAD && (extent.in_flight.op || extent.in_flight.stack)) {
            trace->in_flight =
                grow(trace->in_flight, trace->in_flight_count, sizeof extent.in_flight);
            trace->in_flight[trace->in_flight_count++] = extent.in_flight;
        }
        at += size;
    }
    trace->damaged |= !journal_whole || at < trace->header.size;
    if (trace->segments)
        qsort(trace->segments, trace->segment_count, sizeof *trace->segments, compare_placed);
    if (trace->blocks)
        qsort(trace->blocks, trace->block_count, sizeof *trace->blocks, compare_placed);
}

struct trace *trace_parse(const uint8_t *bytes, size_t size, char *error, size_t error_size) {
    struct trace_header header;
    if (size < sizeof header.magic || memcmp(bytes, TRACE_MAGIC, sizeof header.magic) != 0) {
        snprintf(error, error_size, "this is not a functrace trace");
        return NULL;
    }
    if (size < TRACE_PAGE) {
        snprintf(error, error_size, "the trace ends inside its header");
        return NULL;
    }
    memcpy(&header, bytes, sizeof header);
    if (header.version != TRACE_VERSION) {
        snprintf(error, error_size,
                 "the trace has format version %u and this functrace reads version %d; use the "
                 "release that wrote it, or a later one",
                 header.version, TRACE_VERSION);
        return NULL;
    }
    header.command[sizeof header.command - 1] = header.host[sizeof header.host - 1] = '\0';
    struct trace *trace = checked(calloc(1, sizeof *trace));
    memcpy(&trace->header, &header, sizeof header);
    trace->bytes = bytes;
    trace->size = size;
    trace->glossary = (struct glossary){find_entry, trace};
    add_entry(trace, NULL);
    read_extents(trace);
    return trace;
}

void trace_free(struct trace *trace) {
    for (size_t i = 0; i < trace->entry_count; i++)
        free(trace->entries[i]);
    free(trace->entries);
    free(trace->segments);
    free(trace->blocks);
    free(trace->in_flight);
    free(trace->path);
    free(trace);
}

static bool read_record(const struct trace *trace, const struct placed *segment, size_t index,
                        struct record *record) {
    if (index >= SEGMENT_RECORDS || (index + 1) * sizeof *record > segment->size)
        return false;
    memcpy(record, trace->bytes + segment->offset + index * sizeof *record, sizeof *record);
    return true;
}

bool trace_record(const struct trace *trace, uint64_t slot, struct record *record) {
    struct placed key = {.order = slot - slot % SEGMENT_RECORDS};
    const struct placed *segment =
        trace->segments
            ? bsearch(&key, trace->segments, trace->segment_count, sizeof key, compare_placed)
            : NULL;
    return segment && read_record(trace, segment, slot % SEGMENT_RECORDS, record);
}

void trace_visit_records(const struct trace *trace,
                         void (*visit)(const struct record *record, void *context), void *context) {
    struct record record;
    for (size_t i = 0; i < trace->segment_count; i++)
        for (size_t index = 0; read_record(trace, &trace->segments[i], index, &record); index++)
            if ((uint32_t)record.state)
                visit(&record, context);
}

static bool take_number(const uint8_t **at, const uint8_t *end, uint64_t *number) {
    *number = 0;
    for (int shift = 0; *at < end && shift < 64; shift += 7) {
        uint8_t byte = *(*at)++;
        *number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static bool decode_block(const struct event_block *block,
                         void (*visit)(const struct event *event, void *context), void *context) {
    struct event event = {.ticks = block->ticks};
    for (const uint8_t *at = block->bytes, *end = at + block->used; at < end;) {
        int count = *at >> EVENT_KIND_BITS;
        event.kind = *at++ % (1U << EVENT_KIND_BITS);
        uint64_t elapsed, stack;
        if (event.kind >= EVENT_END || !take_number(&at, end, &elapsed) ||
            !take_number(&at, end, &stack))
            return false;
        memset(event.arguments, 0, sizeof event.arguments);
        for (int i = 0; i < count; i++)
            if (!take_number(&at, end, &event.arguments[i]))
                return false;
        event.ticks += elapsed;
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

void trace_visit_events(struct trace *trace,
                        void (*visit)(const struct event *event, void *context), void *context) {
    struct event_block *block = checked(malloc(sizeof *block + BLOCK_CAPACITY));
    for (size_t i = 0; i < trace->block_count; i++) {
        const struct placed *placed = &trace->blocks[i];
        /* A kill just after a block was stored leaves it in both places. */
        if (i > 0 && placed->order == placed[-1].order)
            continue;
        const uint8_t *source = trace->bytes + placed->offset;
        memcpy(block, source, sizeof *block);
        size_t used = block->used;
        bool whole = used <= BLOCK_CAPACITY && used <= placed->size - sizeof *block;
        if (whole)
            memcpy(block->bytes, source + sizeof *block, used);
        /* A running process may have begun another block in this place meanwhile. */
        if (memcmp(source + offsetof(struct event_block, serial), &placed->order, 8) != 0)
            continue;
        whole = whole && (!placed->stored || XXH3_64bits(block->bytes, used) == block->checksum) &&
                decode_block(block, visit, context);
        trace->damaged |= !whole && !trace->running;
    }
    free(block);
}

double trace_seconds(const struct trace *trace, uint64_t ticks) {
    uint64_t rate = trace->header.ticks_per_second, start = trace->header.start_ticks;
    return rate && ticks > start ? (double)(ticks - start) / (double)rate : 0;
}
