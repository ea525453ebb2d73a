#include "report/pack.h"

#include "report/memory.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

enum { LEVEL = 3, COLUMN_BYTES = MAX_UNPACKED_BYTES / 2 - 8 };

struct packer {
    FILE *out;
    ZSTD_CCtx *zstd;
    uint8_t packed[ZSTD_COMPRESSBOUND(MAX_UNPACKED_BYTES) + 8];
    bool failed;

    /* The times are noise and the rest repeats, so each compresses better alone. */
    uint8_t times[COLUMN_BYTES], rest[COLUMN_BYTES], joined[MAX_UNPACKED_BYTES];
    uint8_t *times_end, *rest_end;
    struct event last;
    uint64_t last_array;
};

static void write_extent(struct packer *packer, const struct extent *model, const void *body,
                         size_t size) {
    size_t length =
        ZSTD_compress2(packer->zstd, packer->packed, sizeof packer->packed - 8, body, size);
    if ((packer->failed |= ZSTD_isError(length)))
        return;
    memset(packer->packed + length, 0, 8);
    length = (length + 7) / 8 * 8;
    struct extent extent = {.kind = model->kind | EXTENT_PACKED,
                            .first_slot = model->first_slot,
                            .size = sizeof extent + length,
                            .used = size,
                            .in_flight = model->in_flight};
    fwrite(&extent, sizeof extent, 1, packer->out);
    fwrite(packer->packed, length, 1, packer->out);
}

static void copy_extent(const struct extent *extent, const uint8_t *body, size_t size,
                        void *context) {
    struct event_block totals = {0};
    if (extent->kind == EXTENT_THREAD && size >= sizeof totals)
        write_extent(context, extent, memcpy(&totals, body, sizeof totals.totals), sizeof totals);
    else if (extent->kind == EXTENT_JOURNAL)
        write_extent(context, extent, body, extent->used < size ? extent->used : size);
    else if (extent->kind == EXTENT_RECORDS)
        write_extent(context, extent, body, size < MAX_UNPACKED_BYTES ? size : MAX_UNPACKED_BYTES);
}

static void flush_events(struct packer *packer) {
    uint64_t times = (uint64_t)(packer->times_end - packer->times),
             rest = (uint64_t)(packer->rest_end - packer->rest);
    memcpy(mempcpy(mempcpy(packer->joined, &times, sizeof times), packer->times, times),
           packer->rest, rest);
    if (rest)
        write_extent(packer, &(struct extent){.kind = EXTENT_EVENTS}, packer->joined,
                     sizeof times + times + rest);
    packer->times_end = packer->times;
    packer->rest_end = packer->rest;
    packer->last = (struct event){0};
    packer->last_array = 0;
}

static uint64_t difference(uint64_t value, uint64_t *last) {
    uint64_t change = value - *last;
    *last = value;
    return change << 1 ^ -(change >> 63);
}

static void put_event(struct packer *packer, unsigned kind, uint64_t ticks, uint32_t stack,
                      const uint64_t *arguments) {
    int count = MAX_EVENT_ARGUMENTS;
    while (count > 1 + 2 * (kind == EVENT_VIEW) && !arguments[count - 1])
        count--;
    packer->times_end = put_number(packer->times_end, difference(ticks, &packer->last.ticks));
    *packer->rest_end = (uint8_t)(kind | count << EVENT_KIND_BITS);
    uint8_t *at = put_number(packer->rest_end + 1, stack);
    for (int i = 0; i < count; i++)
        at = put_number(at, argument_is_array(kind, i)
                                ? difference(arguments[i], &packer->last_array)
                                : arguments[i]);
    packer->rest_end = at;
}

static void add_event(const struct event *event, void *context) {
    struct packer *packer = context;
    if (packer->rest_end - packer->rest > COLUMN_BYTES - 2 * MAX_EVENT_BYTES ||
        packer->times_end - packer->times > COLUMN_BYTES - 2 * MAX_EVENT_BYTES)
        flush_events(packer);
    struct event *last = &packer->last;
    if (event->thread != last->thread || event->step != last->step || event->scope != last->scope) {
        last->thread = event->thread;
        last->step = event->step;
        last->scope = event->scope;
        put_event(packer, EVENT_CONTEXT, last->ticks, 0,
                  (uint64_t[MAX_EVENT_ARGUMENTS]){event->thread, event->step, event->scope});
    }
    put_event(packer, event->kind, event->ticks, event->stack, event->arguments);
}

/* The events come last, so a file that is cut short loses them first. */
static bool write_trace(struct trace *trace, FILE *out) {
    struct packer *packer = checked(calloc(1, sizeof *packer));
    packer->out = out;
    packer->zstd = checked(ZSTD_createCCtx());
    packer->times_end = packer->times;
    packer->rest_end = packer->rest;
    ZSTD_CCtx_setParameter(packer->zstd, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(packer->zstd, ZSTD_c_checksumFlag, 1);
    fseeko(out, TRACE_PAGE, SEEK_SET);
    trace_visit_extents(trace, copy_extent, packer);
    trace_visit_events(trace, add_event, packer);
    flush_events(packer);

    struct trace_header header;
    memcpy(&header, &trace->header, sizeof header);
    header.flags |= TRACE_PACKED;
    header.size = (uint64_t)ftello(out);
    bool done = !packer->failed && fseeko(out, 0, SEEK_SET) == 0 &&
                fwrite(&header, sizeof header, 1, out) == 1 && fflush(out) == 0 && !ferror(out);
    ZSTD_freeCCtx(packer->zstd);
    free(packer);
    return done;
}

void trace_pack(struct trace *trace, const char *path) {
    if (trace->running || trace->damaged ||
        trace->header.flags & (TRACE_PACKED | TRACE_WRITE_FAILED))
        return;
    char *temporary;
    if (asprintf(&temporary, "%s.XXXXXX", path) < 0)
        checked(NULL);
    int fd = mkstemp(temporary);
    FILE *out = fd < 0 ? NULL : fdopen(fd, "w");
    bool done = out && write_trace(trace, out) && fdatasync(fd) == 0;
    if (!trace->damaged && (!done || rename(temporary, path) != 0))
        error(0, errno, "%s is whole, but could not be compressed", path);
    if (fd >= 0)
        unlink(temporary);
    if (out)
        fclose(out);
    free(temporary);
}
