/* The live set by creation stack: leaks after a normal exit, and otherwise just what is live. */
#include "report/phrase.h"
#include "report/report.h"

#include <string.h>
#include <uthash.h>

enum { VARIANTS_KEPT = 4 };

/* Arrays whose creation stacks read the same. An unrolled loop has several of those. */
struct site {
    char *key;
    json_t *frames;
    json_t *suppression; /* that matches them */
    uint64_t count, bytes, borrowed, views;
    struct record first;
    struct variant {
        uint32_t layout, label;
        uint64_t count;
    } variants[VARIANTS_KEPT];
    UT_hash_handle hh;
};

/* A buffer counts once for a site, however many of its views were made there. */
struct counted {
    struct {
        const struct site *site;
        uint64_t slot;
    } key;
    UT_hash_handle hh;
};

struct roll {
    const struct analysis *analysis;
    struct site *sites, **site_of_stack;
    struct counted *counted;
    bool are_leaks;
    uint64_t arrays, bytes;
};

static struct site *site_for(struct roll *roll, uint32_t stack) {
    const struct analysis *analysis = roll->analysis;
    struct site **site = &roll->site_of_stack[stack < analysis->trace->entry_count ? stack : 0];
    if (*site)
        return *site;
    json_t *frames = symbols_stack(analysis->symbols, analysis->trace, stack, false);
    char *key = checked(json_dumps(frames, JSON_COMPACT));
    HASH_FIND_STR(roll->sites, key, *site);
    if (*site) {
        json_decref(frames);
        free(key);
        return *site;
    }
    struct site *fresh = checked(calloc(1, sizeof *fresh));
    fresh->key = key;
    fresh->frames = frames;
    json_t *stacks = json_pack("{sO}", "created", frames);
    fresh->suppression = suppression_in_stacks(analysis->suppressions, KIND_LEAK, stacks);
    json_decref(stacks);
    HASH_ADD_STR(roll->sites, key, fresh);
    return *site = fresh;
}

static uint64_t own_bytes(const struct record *owner) {
    return owner->entry.flags & FTR_HOOK_BORROWED ? 0 : owner->entry.bytes;
}

static bool is_reported(const struct record *record) {
    return record->state & STATE_LIVE && flags_can_leak(record->entry.flags);
}

static uint64_t uncounted_view_bytes(struct roll *roll, const struct site *site,
                                     const struct record *view) {
    struct record owner;
    if (!trace_record(roll->analysis->trace, view->owner_slot, &owner) ||
        !flags_can_leak(owner.entry.flags) ||
        (is_reported(&owner) && site_for(roll, owner.created) == site))
        return 0;
    struct counted wanted = {.key = {site, view->owner_slot}}, *counted;
    unsigned hash = view->owner_slot * 0x9E3779B1U + (unsigned)((uintptr_t)site >> 4);
    HASH_FIND_BYHASHVALUE(hh, roll->counted, &wanted.key, sizeof wanted.key, hash, counted);
    if (counted)
        return 0;
    counted = memcpy(checked(malloc(sizeof wanted)), &wanted, sizeof wanted);
    HASH_ADD_BYHASHVALUE(hh, roll->counted, key, sizeof wanted.key, hash, counted);
    return own_bytes(&owner);
}

static bool is_suppressed(const struct roll *roll, const struct site *site,
                          const struct record *record) {
    const struct analysis *analysis = roll->analysis;
    const uint32_t names[] = {record->op, record->label};
    json_t *suppression = NULL;
    for (int i = 0; i < 2 && !suppression; i++)
        suppression = suppression_naming(analysis->suppressions, KIND_LEAK,
                                         trace_entry(analysis->trace, names[i], ENTRY_NAME));
    suppression = suppression ? suppression : site->suppression;
    if (suppression)
        suppression_count(suppression, 1);
    return suppression != NULL;
}

static void count_record(const struct record *record, void *context) {
    struct roll *roll = context;
    roll->arrays += (record->state & STATE_LIVE) != 0;
    roll->bytes += own_bytes(record);
    struct record owner;
    const struct trace *trace = roll->analysis->trace;
    bool has_owner =
        record->entry.flags & RECORD_VIEW && trace_record(trace, record->owner_slot, &owner);
    if (!is_reported(record) ||
        !filter_admits_record(roll->analysis->filter, trace, record, has_owner ? &owner : record))
        return;
    struct site *site = site_for(roll, record->created);
    if (roll->are_leaks && is_suppressed(roll, site, record))
        return;
    bool is_view = record->entry.flags & RECORD_VIEW;
    if (!site->count++ || record->step < site->first.step)
        memcpy(&site->first, record, sizeof *record);
    site->bytes += is_view ? uncounted_view_bytes(roll, site, record) : own_bytes(record);
    site->views += is_view;
    site->borrowed += (record->entry.flags & FTR_HOOK_BORROWED) != 0;
    for (struct variant *at = site->variants; at < site->variants + VARIANTS_KEPT; at++)
        if (!at->count || (at->layout == record->entry.layout && at->label == record->label)) {
            *at = (struct variant){record->entry.layout, record->label, at->count + 1};
            break;
        }
}

static json_t *item_for(const struct trace *trace, const struct site *site) {
    json_t *item =
        json_pack("{so so so}", "count", json_count(site->count), "array",
                  json_count(site->first.entry.array.id), "bytes", json_count(site->bytes));
    set_field(item, "op", json_text(trace_entry(trace, site->first.op, ENTRY_NAME)));
    set_type_fields(item, trace, site->first.entry.layout, site->first.label);
    if (site->views)
        set_field(item, "views", json_count(site->views));
    if (site->borrowed)
        set_field(item, "wrapped", json_count(site->borrowed));
    json_t *variants = json_array();
    for (int i = 0; site->variants[1].count && i < VARIANTS_KEPT && site->variants[i].count; i++) {
        json_t *variant = json_pack("{so}", "count", json_count(site->variants[i].count));
        set_type_fields(variant, trace, site->variants[i].layout, site->variants[i].label);
        json_array_append_new(variants, variant);
    }
    if (json_array_size(variants))
        json_object_set(item, "variants", variants);
    json_decref(variants);
    set_field(item, "step", json_count(site->first.step));
    set_field(item, "scope", json_text(trace_entry(trace, site->first.scope, ENTRY_NAME)));
    set_field(item, "stacks", json_pack("{sO}", "created", site->frames));
    return item;
}

static void word_message(json_t *item, bool leaked) {
    uint64_t count = count_at(item, "count");
    const char *noun = count_at(item, "views") == count     ? "view"
                       : count_at(item, "wrapped") == count ? "wrapped array"
                                                            : "array";
    struct phrase message;
    FILE *out = phrase_begin(&message);
    fprintf(out, "%llu %s%s", (unsigned long long)count, noun, count == 1 ? "" : "s");
    if (count_at(item, "bytes")) {
        fputs(" holding ", out);
        describe_bytes(out, count_at(item, "bytes"));
    }
    if (leaked)
        fputs(count == 1 ? " was never freed" : " were never freed", out);
    set_field(item, "message", phrase_end(&message));
}

static void report_site(const struct analysis *analysis, const struct site *site, bool leaked) {
    json_t *item = leaked ? json_pack("{ss ss}", "kind", kind_name(KIND_LEAK), "severity", "error")
                          : json_object();
    json_object_update_new(item, item_for(analysis->trace, site));
    word_message(merge_into(leaked ? analysis->findings : analysis->live, item, analysis->trace),
                 leaked);
}

void analyse_live_arrays(const struct analysis *analysis) {
    const struct trace *trace = analysis->trace;
    bool exited = trace->header.flags & TRACE_EXITED;
    struct roll roll = {.analysis = analysis,
                        .are_leaks = exited && trace->header.checks >> KIND_LEAK & 1};
    roll.site_of_stack = checked(calloc(trace->entry_count, sizeof(struct site *)));
    trace_visit_records(trace, count_record, &roll);
    set_field(analysis->process, "live_arrays", json_count(roll.arrays));
    set_field(analysis->process, "live_bytes", json_count(roll.bytes));
    if (roll.bytes > count_at(analysis->process, "peak_bytes")) /* threads hold back a share */
        set_field(analysis->process, "peak_bytes", json_count(roll.bytes));

    struct site *site = roll.sites;
    HASH_CLEAR(hh, roll.sites);
    for (struct site *next; site; site = next) {
        next = site->hh.next;
        if (site->count && (!exited || roll.are_leaks))
            report_site(analysis, site, exited);
        json_decref(site->frames);
        free(site->key);
        free(site);
    }
    struct counted *counted = roll.counted;
    HASH_CLEAR(hh, roll.counted);
    for (struct counted *next; counted; counted = next) {
        next = counted->hh.next;
        free(counted);
    }
    free(roll.site_of_stack);
}
