#include "check/witness.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { COPY_LIMIT = 1 << 20, HASHED_BLOCK_BYTES = 64 << 10 };

/* Reads a view in row-major order, a block at a time. */
struct reader {
    const struct layout *layout;
    const char *first;
    int64_t count, size, block_count;
    char *download, *gathered; /* gathered is NULL for a dense view */
};

static struct geometry distinct_geometry(const struct layout *layout) {
    int64_t shape[FTR_MAX_RANK];
    for (int axis = 0; axis < (int)layout->rank; axis++)
        shape[axis] = layout_distinct(layout, axis);
    struct geometry geometry = {0};
    geometry_measure((ftr_dtype)layout->dtype, (int)layout->rank, shape,
                     layout->sizes + layout->rank, &geometry);
    return geometry;
}

bool witness_is_exact(const struct layout *layout) {
    return distinct_geometry(layout).count * dtype_size((ftr_dtype)layout->dtype) <= COPY_LIMIT;
}

static bool reader_open(struct reader *reader, const struct elements *elements) {
    const struct layout *layout = elements->layout;
    struct geometry geometry = distinct_geometry(layout);
    int64_t size = dtype_size((ftr_dtype)layout->dtype);
    *reader = (struct reader){
        layout, elements->first, geometry.count, size, HASHED_BLOCK_BYTES / size, NULL, NULL};
    if (!geometry.dense && !(reader->gathered = malloc(HASHED_BLOCK_BYTES)))
        return false;
    if (elements->device.wait)
        elements->device.wait();
    if (!elements->device.read || elements->device.wait)
        return true;
    size_t span = (size_t)(layout->high - layout->low);
    if (!(reader->download = malloc(span)))
        return false;
    reader->first = reader->download - layout->low;
    return elements->device.read(reader->download, elements->first + layout->low, span) == FTR_OK;
}

static void reader_close(struct reader *reader) {
    free(reader->download);
    free(reader->gathered);
}

/* The block that begins at element `start`, and its size in bytes. */
static const char *reader_block(const struct reader *reader, int64_t start, size_t *bytes) {
    const struct layout *layout = reader->layout;
    int64_t left = reader->count - start, size = reader->size;
    *bytes = (size_t)((left < reader->block_count ? left : reader->block_count) * size);
    if (!reader->gathered)
        return reader->first + start * size;
    const int64_t *strides = layout->sizes + layout->rank;
    int64_t index[FTR_MAX_RANK] = {0}, offset = 0;
    layout_index(layout, start, index);
    for (int axis = 0; axis < (int)layout->rank; axis++)
        offset += index[axis] * strides[axis];
    for (size_t at = 0; at < *bytes; at += (size_t)size) {
        memcpy(reader->gathered + at, reader->first + offset * size, (size_t)size);
        for (int axis = (int)layout->rank - 1; axis >= 0; axis--) {
            offset += strides[axis];
            if (++index[axis] < layout_distinct(layout, axis))
                break;
            offset -= index[axis] * strides[axis];
            index[axis] = 0;
        }
    }
    return reader->gathered;
}

static bool is_copied(const struct reader *reader) {
    return reader->count * reader->size <= COPY_LIMIT;
}

struct witness *witness_take(const struct elements *elements) {
    struct reader reader;
    struct witness *witness = NULL;
    if (reader_open(&reader, elements)) {
        int64_t hashes = reader.count / reader.block_count + 1;
        witness = malloc((size_t)(is_copied(&reader) ? reader.count * reader.size : 8 * hashes));
    }
    for (int64_t start = 0; witness && start < reader.count; start += reader.block_count) {
        size_t bytes;
        const char *block = reader_block(&reader, start, &bytes);
        if (is_copied(&reader))
            memcpy((char *)witness + start * reader.size, block, bytes);
        else
            ((uint64_t *)witness)[start / reader.block_count] = XXH3_64bits(block, bytes);
    }
    reader_close(&reader);
    return witness;
}

static void note_changes(const char *before, const char *after, size_t bytes, size_t size,
                         int64_t start, struct finding *finding) {
    for (size_t at = 0; at < bytes; at += size) {
        if (memcmp(before + at, after + at, size) == 0 || finding->changed++)
            continue;
        finding->knows |= KNOWS_ELEMENT | KNOWS_OLD | KNOWS_NEW;
        finding->element = start + (int64_t)(at / size);
        finding->old_value = finding->new_value = 0;
        memcpy(&finding->old_value, before + at, size);
        memcpy(&finding->new_value, after + at, size);
    }
}

bool witness_differs(const struct witness *witness, const struct elements *elements,
                     struct finding *finding) {
    struct reader reader;
    bool differs = false, readable = reader_open(&reader, elements);
    for (int64_t start = 0; readable && start < reader.count; start += reader.block_count) {
        size_t bytes;
        const char *block = reader_block(&reader, start, &bytes);
        if (is_copied(&reader)) {
            const char *before = (const char *)witness + start * reader.size;
            if (memcmp(before, block, bytes) == 0)
                continue;
            note_changes(before, block, bytes, (size_t)reader.size, start, finding);
            differs = true;
        } else if (((const uint64_t *)witness)[start / reader.block_count] !=
                   XXH3_64bits(block, bytes)) {
            finding->knows |= KNOWS_BLOCK;
            finding->element = start;
            finding->last_element = start + (int64_t)bytes / reader.size - 1;
            differs = true;
            break;
        }
    }
    reader_close(&reader);
    return differs;
}
