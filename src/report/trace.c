#include "report/trace.h"

#include "report/memory.h"

#include <string.h>
#include <sys/mman.h>
#include <zstd.h>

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

void trace_forget_pages(const struct trace *trace, const uint8_t *start, size_t size) {
    enum { FAULT_AROUND = 64 << 10 }; /* what the kernel maps at one touch */
    size_t from = (size_t)(start - trace->bytes) / FAULT_AROUND * FAULT_AROUND,
           end = (size_t)(start - trace->bytes) + size;
    from -= from ? FAULT_AROUND : 0;
    if (trace->is_mapped && trace->size > 256 * FAULT_AROUND)
        madvise((void *)(trace->bytes + from), end - from, MADV_DONTNEED);
}

size_t unpack(const uint8_t *body, size_t size, void *room, size_t room_size) {
    size_t frame = ZSTD_findFrameCompressedSize(body, size);
    size_t unpacked = ZSTD_isError(frame) ? frame : ZSTD_decompress(room, room_size, body, frame);
    return ZSTD_isError(unpacked) ? 0 : unpacked;
}

static int compare_placed(const void *left, const void *right) {
    const struct placed *a = left, *b = right;
    return a->order != b->order ? (a->order > b->order) - (a->order < b->order)
                                : (int)a->form - (int)b->form;
}

void trace_visit_extents(struct trace *trace,
                         void (*visit)(const struct extent *extent, const uint8_t *body,
                                       size_t size, void *context),
                         void *context) {
    size_t at = TRACE_PAGE;
    while (trace->size - at >= sizeof(struct extent)) {
        struct extent extent;
        memcpy(&extent, trace->bytes + at, sizeof extent);
        if (!extent.kind || extent.size < sizeof extent ||
            extent.size % (extent.kind & EXTENT_PACKED ? 8 : TRACE_PAGE))
            break;
        size_t size = extent.size < trace->size - at ? extent.size : trace->size - at;
        trace->damaged |= size < extent.size;
        visit(&extent, trace->bytes + at + sizeof extent, size - sizeof extent, context);
        trace_forget_pages(trace, trace->bytes + at, size);
        at += size;
    }
    trace->damaged |= at < trace->header.size;
}

static void add_placed(struct placed **list, size_t *count, struct placed placed) {
    *list = grow(*list, *count, sizeof placed);
    (*list)[(*count)++] = placed;
}

static void add_block(struct trace *trace, const struct extent *extent, const uint8_t *body,
                      size_t size) {
    struct event_block block;
    if (size < sizeof block)
        return;
    memcpy(&block, body, sizeof block);
    if (extent->kind != EXTENT_EVENTS)
        add_totals(&trace->totals, &block.totals);
    if (!(extent->kind & EXTENT_PACKED))
        add_placed(&trace->blocks, &trace->block_count,
                   (struct placed){body, size, block.serial,
                                   extent->kind == EXTENT_EVENTS ? BLOCK_STORED : BLOCK_FILLING});
    if (extent->kind != EXTENT_EVENTS && (extent->in_flight.op || extent->in_flight.stack)) {
        trace->in_flight = grow(trace->in_flight, trace->in_flight_count, sizeof extent->in_flight);
        trace->in_flight[trace->in_flight_count++] = extent->in_flight;
    }
}

struct reading {
    struct trace *trace;
    bool journal_is_broken;
};

/* Packed events wait until they are asked for. */
static void read_extent(const struct extent *extent, const uint8_t *body, size_t size,
                        void *context) {
    struct reading *reading = context;
    struct trace *trace = reading->trace;
    unsigned kind = extent->kind & ~EXTENT_PACKED;
    void *unpacked = NULL;
    if (extent->kind == (EXTENT_EVENTS | EXTENT_PACKED)) {
        add_placed(&trace->blocks, &trace->block_count,
                   (struct placed){body, size, trace->block_count, BLOCK_PACKED});
        return;
    }
    if (extent->kind & EXTENT_PACKED) {
        size_t room = extent->used < MAX_UNPACKED_BYTES ? extent->used : MAX_UNPACKED_BYTES;
        size = unpack(body, size, unpacked = checked(malloc(room + 1)), room);
        body = unpacked;
        trace->damaged |= size != extent->used;
    }
    if (kind == EXTENT_JOURNAL && !reading->journal_is_broken)
        reading->journal_is_broken =
            !read_journal(trace, body, extent->used < size ? extent->used : size) ||
            extent->used > size;
    else if (kind == EXTENT_RECORDS)
        add_placed(&trace->segments, &trace->segment_count,
                   (struct placed){body, size, extent->first_slot, BLOCK_FILLING});
    else if (kind == EXTENT_THREAD || kind == EXTENT_EVENTS)
        add_block(trace, extent, body, size);
    trace->damaged |= reading->journal_is_broken || !kind || kind > EXTENT_EVENTS;
    if (kind != EXTENT_RECORDS || !size) {
        free(unpacked);
    } else if (unpacked) {
        trace->unpacked = grow(trace->unpacked, trace->unpacked_count, sizeof unpacked);
        trace->unpacked[trace->unpacked_count++] = unpacked;
    }
}

static void read_extents(struct trace *trace) {
    trace_visit_extents(trace, read_extent, &(struct reading){trace, false});
    if (trace->segments)
        qsort(trace->segments, trace->segment_count, sizeof *trace->segments, compare_placed);
    if (trace->blocks)
        qsort(trace->blocks, trace->block_count, sizeof *trace->blocks, compare_placed);
}

struct trace *trace_parse(const uint8_t *bytes, size_t size, bool is_mapped, char *error,
                          size_t error_size) {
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
    trace->is_mapped = is_mapped;
    trace->glossary = (struct glossary){find_entry, trace};
    add_entry(trace, NULL);
    read_extents(trace);
    return trace;
}

void trace_free(struct trace *trace) {
    for (size_t i = 0; i < trace->entry_count; i++)
        free(trace->entries[i]);
    for (size_t i = 0; i < trace->unpacked_count; i++)
        free(trace->unpacked[i]);
    free(trace->unpacked);
    free(trace->block_room);
    free(trace->entries);
    free(trace->segments);
    free(trace->blocks);
    free(trace->in_flight);
    free(trace->path);
    free(trace);
}

static bool read_record(const struct placed *segment, size_t index, struct record *record) {
    if (index >= SEGMENT_RECORDS || (index + 1) * sizeof *record > segment->size)
        return false;
    memcpy(record, segment->bytes + index * sizeof *record, sizeof *record);
    return true;
}

bool trace_record(const struct trace *trace, uint64_t slot, struct record *record) {
    struct placed key = {.order = slot - slot % SEGMENT_RECORDS};
    const struct placed *segment =
        trace->segments
            ? bsearch(&key, trace->segments, trace->segment_count, sizeof key, compare_placed)
            : NULL;
    return segment && read_record(segment, slot % SEGMENT_RECORDS, record);
}

void trace_visit_records(const struct trace *trace,
                         void (*visit)(const struct record *record, void *context), void *context) {
    struct record record;
    for (size_t i = 0; i < trace->segment_count; i++)
        for (size_t index = 0; read_record(&trace->segments[i], index, &record); index++)
            if ((uint32_t)record.state)
                visit(&record, context);
}

double trace_seconds(const struct trace *trace, uint64_t ticks) {
    uint64_t rate = trace->header.ticks_per_second, start = trace->header.start_ticks;
    return rate && ticks > start ? (double)(ticks - start) / (double)rate : 0;
}
