#include "trace/census.h"

#include <stdlib.h>
#include <string.h>

struct pinned_buffer {
    uint64_t owner; /* its id, the key */
    struct site_total total;
    UT_hash_handle hh;
};

void census_begin(struct census *census) {
    census->arrays = census->bytes = 0;
    for (struct counted_site *site = census->sites; site; site = site->hh.next)
        site->total = (struct site_total){.site = site->total.site};
}

struct counted_site *census_site(struct census *census, const struct live_site *key) {
    struct counted_site *site = census->latest;
    if (site && memcmp(&site->total.site, key, sizeof *key) == 0)
        return site;
    HASH_FIND(hh, census->sites, key, sizeof *key, site);
    if (!site && (site = calloc(1, sizeof *site))) {
        site->total.site = *key;
        HASH_ADD(hh, census->sites, total.site, sizeof *key, site);
        if (!site->hh.tbl) {
            free(site);
            site = NULL;
        }
    }
    return census->latest = site;
}

void census_drop(struct census *census, struct counted_site *site) {
    HASH_DEL(census->sites, site);
    free(site);
    census->latest = NULL;
}

static void add_total(struct census *census, const struct site_total *part) {
    struct counted_site *site = census_site(census, &part->site);
    if (site && !site->total.count) {
        site->total = *part;
    } else if (site) {
        site->total.count += part->count;
        site->total.bytes += part->bytes;
        site->total.viewed += part->viewed;
    }
}

static struct site_total total_of(const struct record *owner) {
    uint32_t flags = owner->entry.flags;
    uint32_t places =
        (flags & RECORD_ON_DEVICE ? PLACE_DEVICE : 0) | (owner->entry.host ? PLACE_HOST : 0);
    return (struct site_total){
        .site = {owner->created, owner->op, owner->scope, owner->label, places, 0},
        .layout = owner->entry.layout,
        .count = 1,
        .array = owner->entry.array.id,
        .bytes = owner->entry.bytes};
}

static void add_view(struct census *census, const struct record *view, const struct record *owner,
                     const struct layout *layout) {
    struct pinned_buffer *buffer;
    HASH_FIND(hh, census->pinned, &owner->entry.array.id, sizeof buffer->owner, buffer);
    if (!buffer) {
        if (!(buffer = malloc(sizeof *buffer)))
            return;
        *buffer = (struct pinned_buffer){.owner = owner->entry.array.id, .total = total_of(owner)};
        buffer->total.site = (struct live_site){.created = owner->created,
                                                .label = owner->label,
                                                .view = view->created,
                                                .places = PLACE_PINNED | buffer->total.site.places};
        HASH_ADD(hh, census->pinned, owner, sizeof buffer->owner, buffer);
        if (!buffer->hh.tbl) {
            free(buffer);
            return;
        }
    }
    buffer->total.viewed += layout_bytes(layout);
}

void census_add(struct census *census, const struct record *record, const struct record *owner,
                const struct layout *layout) {
    census->arrays += (record->state & STATE_LIVE) != 0;
    if (!(record->entry.flags & (RECORD_VIEW | FTR_HOOK_BORROWED))) {
        struct site_total total = total_of(record);
        add_total(census, &total);
        census->bytes += total.bytes;
    } else if (record->entry.flags & RECORD_VIEW && owner && layout &&
               !(owner->state & STATE_LIVE) && !(owner->entry.flags & FTR_HOOK_BORROWED) &&
               owner->entry.bytes >= PINNED_BYTES) {
        add_view(census, record, owner, layout);
    }
}

void census_end(struct census *census) {
    struct pinned_buffer *buffer = census->pinned;
    HASH_CLEAR(hh, census->pinned);
    for (struct pinned_buffer *next; buffer; buffer = next) {
        next = buffer->hh.next;
        if (buffer->total.viewed <= buffer->total.bytes / PINNED_SHARE)
            add_total(census, &buffer->total);
        free(buffer);
    }
}

void census_free(struct census *census) {
    struct counted_site *site = census->sites;
    HASH_CLEAR(hh, census->sites);
    for (struct counted_site *next; site; site = next) {
        next = site->hh.next;
        free(site);
    }
    *census = (struct census){0};
}
