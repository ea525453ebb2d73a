/* The journal: numbered entries that stay in the trace however long the run. */
#pragma once

#include "trace/describe.h"

#include <pthread.h>

enum { JOURNAL_PAGE = 4096 };

extern pthread_mutex_t journal_lock;
extern const void **journal_pages[];
extern const struct glossary journal_glossary;

/* The number of the entry with this payload, added if it is new; 0 if there is no room. */
uint32_t journal_intern(enum entry_kind kind, const void *payload, size_t size);
uint32_t journal_name(const char *text);
/* Adds an entry that may change afterwards, and returns its payload, or NULL. */
void *journal_append(enum entry_kind kind, const void *payload, size_t size);

/* Counts memory that grows with the program's variety against one limit. False once past it. */
bool journal_spend(size_t bytes);

/* An entry's payload, or NULL for number 0. Takes no lock. */
static inline const void *journal_find(uint32_t number) {
    return number ? journal_pages[number / JOURNAL_PAGE][number % JOURNAL_PAGE] : NULL;
}

static inline size_t journal_payload_size(const void *payload) {
    return ((const struct entry *)payload)[-1].size;
}
