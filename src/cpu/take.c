#include "cpu/cpu.h"
#include "cpu/staging.h"
#include "formulas/indexing.h"

struct taking {
    const struct take *take;
    struct bad_index *bad;
};

static void note_bad_index(const struct taking *taking, int64_t index) {
    const struct take *take = taking->take;
    struct bad_index *bad = taking->bad;
    const char *none = NULL;
    if (!__atomic_compare_exchange_n(&bad->op, &none, take->op, false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED))
        return;
    bad->index = index;
    bad->size = take->size;
    bad->is_signed = dtype_is_signed(take->loop.dtype[2]);
}

/* Moves `count` elements of a row that share one index. */
ALWAYS_INLINE void move(const struct taking *taking, char *picked, char *table, int64_t index,
                        int64_t count, int64_t size) {
    const struct take *take = taking->take;
    const int64_t *stride = take->loop.axes[take->loop.rank - 1].stride;
    int64_t place = checked_index(index, take->loop.dtype[2], take->size, take->from_end);
    if (UNLIKELY(place < 0)) {
        note_bad_index(taking, index);
        if (!take->put)
            copy_strided(picked, stride[0], (const char *)&(int64_t){0}, 0, count, size);
        return;
    }
    char *entry = table + place * take->stride;
    char *to = take->put ? entry : picked, *from = take->put ? picked : entry;
    if (count == 1)
        memcpy(to, from, (size_t)size);
    else
        copy_strided(to, stride[take->put], from, stride[!take->put], count, size);
}

ALWAYS_INLINE void move_each(const struct taking *taking, char *picked, char *table,
                             const int64_t *indices, int64_t count, int64_t size) {
    const struct loop *loop = &taking->take->loop;
    const struct axis row = loop->axes[loop->rank - 1];
    for (int64_t i = 0; i < count; i++)
        move(taking, picked + i * row.stride[0], table + i * row.stride[1], indices[i], 1, size);
}

static void take_range(const void *context, int64_t start, int64_t end) {
    const struct taking *taking = context;
    const struct loop *loop = &taking->take->loop;
    const struct axis *row = &loop->axes[loop->rank - 1];
    int64_t size = dtype_size(loop->dtype[0]);
    struct stage stage;
    for (int64_t count; start < end; start += count) {
        count = smaller(end - start, row->size - start % row->size);
        char *picked = loop->data[0] + loop_offset(loop, 0, start);
        char *table = loop->data[1] + loop_offset(loop, 1, start);
        if (row->stride[2] == 0) {
            const char *index = loop->data[2] + loop_offset(loop, 2, start);
            move(taking, picked, table, scalar_load(loop->dtype[2], index).integer, count, size);
            continue;
        }
        count = smaller(count, STAGE_ELEMENTS);
        const int64_t *indices =
            stretch_read(&(struct stretch){loop, 2, loop->data[2], start, count}, FTR_I64, &stage);
        if (size == 4)
            move_each(taking, picked, table, indices, count, 4);
        else if (size == 8)
            move_each(taking, picked, table, indices, count, 8);
        else
            move_each(taking, picked, table, indices, count, size);
    }
}

void cpu_take(const struct take *take, struct bad_index *bad) {
    parallel_for(take->loop.count, STAGE_ELEMENTS,
                 take->loop.count * dtype_size(take->loop.dtype[0]), take_range,
                 &(struct taking){take, bad});
}
