#include "trace/matching.h"

#include "trace/command.h"
#include "trace/journal.h"
#include "trace/notice.h"
#include "trace/options.h"

#include <stdatomic.h>
#include <string.h>

static uint32_t number_of(const struct rule *rule) {
    return journal_intern(ENTRY_RULE, rule, sizeof *rule + strlen(rule->pattern) + 1);
}

void matching_start(void) {
    for (size_t i = 0; i < options.suppressions.count; i++)
        number_of(options.suppressions.items[i]);
    for (size_t i = 0; i < options.delete_sites.count; i++)
        number_of(options.delete_sites.items[i]);
}

uint32_t suppression_by_name(const struct finding *finding) {
    for (size_t i = 0; i < options.suppressions.count; i++) {
        const struct rule *rule = options.suppressions.items[i];
        if (rule->kind == finding->site.kind &&
            (pattern_matches(rule->pattern, journal_find(finding->site.op)) ||
             pattern_matches(rule->pattern, journal_find(finding->site.other_op)) ||
             pattern_matches(rule->pattern, journal_find(finding->label))))
            return number_of(rule);
    }
    return 0;
}

/* `numbers` are a kind and then stacks. */
static uint32_t ask(const uint32_t *numbers, int count) {
    char text[MAX_COMMAND_WORDS][16];
    const char *words[MAX_COMMAND_WORDS + 1] = {ANSWER_VERB, "match"};
    for (int i = 0; i < count; i++) {
        snprintf(text[i], sizeof text[i], "%u", numbers[i]);
        words[2 + i] = text[i];
    }
    static _Atomic bool has_failed;
    uint64_t rule = 0;
    if (!command_ask(words, &rule) && !atomic_exchange(&has_failed, true))
        notice("no symbols from %s, so patterns match only ops and labels", command_path());
    return (uint32_t)rule;
}

bool suppressions_cover(enum finding_kind kind) {
    for (size_t i = 0; i < options.suppressions.count; i++)
        if (options.suppressions.items[i]->kind == kind)
            return true;
    return false;
}

uint32_t suppression_by_stack(const struct finding_site *site) {
    const uint32_t question[] = {site->kind,    site->at,    site->call,
                                 site->created, site->freed, site->other};
    return suppressions_cover(site->kind) ? ask(question, sizeof question / sizeof *question) : 0;
}

uint32_t free_site_rule(uint32_t stack) {
    return ask((uint32_t[]){RULE_FREE_SITE, stack}, 2);
}
