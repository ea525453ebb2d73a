#include "trace/journal.h"

#include "trace/file.h"
#include "trace/notice.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

enum {
    EXTENT_ROOM = (128 << 10) - sizeof(struct extent),
    TABLE_LIMIT = 512 << 20,
    MAX_ENTRIES = 1 << (64 - FRAME_OFFSET_BITS)
};

struct interned {
    uint32_t number;
    UT_hash_handle hh; /* keyed by the payload in the journal */
};

pthread_mutex_t journal_lock = PTHREAD_MUTEX_INITIALIZER;
static struct extent *tail;
static struct interned *tables[ENTRY_END];
const void **journal_pages[MAX_ENTRIES / JOURNAL_PAGE];
static uint32_t entry_count;
static _Atomic size_t spent;

static const void *find_checked(const void *context, uint64_t number, enum entry_kind kind) {
    (void)context;
    pthread_mutex_lock(&journal_lock);
    const struct entry *payload = number <= entry_count ? journal_find((uint32_t)number) : NULL;
    pthread_mutex_unlock(&journal_lock);
    return payload && payload[-1].kind == kind ? payload : NULL;
}

const struct glossary journal_glossary = {.find = find_checked};

bool journal_spend(size_t bytes) {
    if (spent < TABLE_LIMIT) {
        spent += bytes;
        return true;
    }
    if (!(atomic_fetch_or(&trace_header->flags, TRACE_TABLES_FULL) & TRACE_TABLES_FULL))
        notice("stacks, names and shapes have filled their %d MiB; new ones will show as unknown",
               TABLE_LIMIT >> 20);
    return false;
}

static void *append(enum entry_kind kind, const void *payload, size_t size) {
    uint32_t number = entry_count + 1;
    size_t room = sizeof(struct entry) + (size + 7) / 8 * 8;
    if (number == MAX_ENTRIES || room > EXTENT_ROOM)
        return NULL;
    const void ***page = &journal_pages[number / JOURNAL_PAGE];
    if (!*page && !(*page = calloc(JOURNAL_PAGE, sizeof **page)))
        return NULL;
    if (!tail || tail->used + room > EXTENT_ROOM) {
        struct extent *extent = file_map_extent(EXTENT_JOURNAL, EXTENT_ROOM, 0);
        if (!extent)
            return NULL;
        tail = extent;
    }
    struct entry *entry = (struct entry *)((char *)(tail + 1) + tail->used);
    *entry = (struct entry){kind, (uint32_t)size};
    memcpy(entry + 1, payload, size);
    tail->used += room;
    (*page)[number % JOURNAL_PAGE] = entry + 1;
    entry_count = number;
    return entry + 1;
}

void *journal_append(enum entry_kind kind, const void *payload, size_t size) {
    pthread_mutex_lock(&journal_lock);
    void *copy = append(kind, payload, size);
    pthread_mutex_unlock(&journal_lock);
    return copy;
}

static uint32_t add(enum entry_kind kind, const void *payload, size_t size) {
    struct interned *known = journal_spend(size + sizeof *known) ? malloc(sizeof *known) : NULL;
    const void *copy = known ? append(kind, payload, size) : NULL;
    if (!copy) {
        free(known);
        if (!(trace_header->flags & TRACE_TABLES_FULL))
            file_lacks_memory();
        return 0;
    }
    known->number = entry_count;
    HASH_ADD_KEYPTR(hh, tables[kind], copy, size, known);
    if (!known->hh.tbl)
        free(known);
    return entry_count;
}

uint32_t journal_intern(enum entry_kind kind, const void *payload, size_t size) {
    struct interned *known;
    pthread_mutex_lock(&journal_lock);
    HASH_FIND(hh, tables[kind], payload, size, known);
    uint32_t number = known ? known->number : add(kind, payload, size);
    pthread_mutex_unlock(&journal_lock);
    return number;
}

uint32_t journal_name(const char *text) {
    return journal_intern(ENTRY_NAME, text, strlen(text) + 1);
}
