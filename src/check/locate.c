#include "check/locate.h"

#include "check/arena.h"
#include "check/quarantine.h"
#include "trace/findings.h"

#include <string.h>

static bool settle(struct place *place, const char *start, bool is_freed) {
    uintptr_t at = (uintptr_t)place->address, from = (uintptr_t)start;
    uint64_t bytes = place->owner.entry.bytes;
    place->start = start;
    place->side = at < from ? CAUSE_BEFORE : at - from < bytes ? CAUSE_INSIDE : CAUSE_AFTER;
    place->distance = at < from ? from - at : at - from < bytes ? 0 : at - from - bytes + 1;
    place->is_freed = is_freed;
    size_t margin = arena_small_margin ? block_size(bytes) - bytes + block_margin(bytes) : 64;
    return place->is_near =
               place->distance <= (at < from && arena_small_margin ? block_margin(bytes) : margin);
}

/* The registry knows only host addresses. */
static bool find_on_device(const struct call *call, struct place *place) {
    for (int i = 0; call && is_on_device(call) && i < call->operand_count; i++) {
        memcpy(&place->owner, owner_of(call->operands[i].record), sizeof place->owner);
        if (settle(place, block_of(&call->operands[i]), false))
            return true;
    }
    return false;
}

bool locate(const struct thread *thread, const char *address, struct place *place) {
    struct arena_address resolved;
    place->address = address = arena_resolve(address, &resolved) ? resolved.writable : address;
    const char *start;
    if (find_on_device(innermost_call(thread), place))
        return true;
    if (quarantine_find(address, &place->owner, &start))
        return settle(place, start, true), true;
    bool has_live = registry_find_nearest(address, &place->owner) != SIZE_MAX;
    if (has_live && settle(place, place->owner.entry.host, false))
        return true;
    struct record freed;
    if (!registry_find_freed(address, &freed))
        return has_live;
    memcpy(&place->owner, &freed, sizeof freed);
    return settle(place, freed.entry.host, true);
}

void finding_begin_at(struct finding *finding, const struct thread *thread,
                      const struct place *place, enum finding_kind otherwise) {
    bool strays = !place->is_freed && place->side != CAUSE_INSIDE;
    finding_begin(finding,
                  place->is_freed ? KIND_USE_AFTER_FREE
                  : strays        ? KIND_OUT_OF_BOUNDS
                                  : otherwise,
                  thread, &place->owner);
    finding_set_call(finding, innermost_call(thread));
    finding->site.cause = place->is_freed ? CAUSE_POINTER : strays ? place->side : CAUSE_NONE;
    struct region region = region_of(&place->owner);
    int64_t offset = place->address - place->start - region.offset;
    if (strays)
        finding_set_stray(finding, region.layout, offset);
    else
        finding_set_elements(finding, region.layout, (struct tally){0, offset, offset});
}
