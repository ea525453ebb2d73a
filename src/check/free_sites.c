#include "check/free_sites.h"

#include "trace/journal.h"
#include "trace/matching.h"
#include "trace/options.h"

#include <stdlib.h>
#include <string.h>
#include <uthash.h>
#include <xxhash.h>

struct known_site {
    uint64_t stacks; /* the key */
    bool chosen;
    UT_hash_handle hh;
};

pthread_mutex_t free_sites_lock = PTHREAD_MUTEX_INITIALIZER;
static struct known_site *known_sites;

/* Of modules' names and offsets, which do not change with the addresses that they load at. */
static uint64_t hash_stack(uint32_t stack, uint64_t hash) {
    const uint64_t *frames = journal_find(stack);
    for (size_t i = 0; frames && i < journal_payload_size(frames) / sizeof *frames; i++) {
        const struct module_entry *module = journal_find(frame_module(frames[i]));
        const char *name = module ? basename(module->path) : "";
        if (module && !module->hidden)
            hash = XXH3_64bits_withSeed(name, strlen(name), hash + frame_offset(frames[i]));
    }
    return hash;
}

static bool is_chosen(const struct free_site *site) {
    bool has_patterns = false;
    for (size_t i = 0; i < options.delete_sites.count; i++) {
        uint64_t first, last;
        if (!pattern_is_range(options.delete_sites.items[i]->pattern, &first, &last))
            has_patterns = true;
        else if (site->number >= first && site->number <= last)
            return true;
    }
    return has_patterns && free_site_rule(site->freed);
}

bool free_site_is_chosen(const struct record *record, uint32_t stack) {
    uint64_t stacks = (uint64_t)stack << 32 | record->created;
    struct known_site *known;
    pthread_mutex_lock(&free_sites_lock);
    HASH_FIND(hh, known_sites, &stacks, sizeof stacks, known);
    bool chosen = known && known->chosen;
    if (!known) {
        /* Odd, so that 0 chooses none. */
        uint64_t number = hash_stack(stack, hash_stack(record->created, 0)) >> 16 | 1;
        struct free_site site = {number, record->entry.array.id, record->created,
                                 stack,  record->entry.layout,   record->label};
        journal_append(ENTRY_FREE_SITE, &site, sizeof site);
        chosen = is_chosen(&site);
        if ((known = malloc(sizeof *known))) {
            *known = (struct known_site){.stacks = stacks, .chosen = chosen};
            HASH_ADD(hh, known_sites, stacks, sizeof stacks, known);
            if (!known->hh.tbl)
                free(known);
        }
    }
    pthread_mutex_unlock(&free_sites_lock);
    return chosen;
}
