/* Matching the rules inside the traced process. Each answer is a rule's journal number, or 0. */
#pragma once

#include "trace/format.h"

/* Puts the rules in the journal, where the reader finds them. */
void matching_start(void);
bool suppressions_cover(enum finding_kind kind);
uint32_t suppression_by_name(const struct finding *finding);
/* These two take symbols, and so start a process: keep the answer. */
uint32_t suppression_by_stack(const struct finding_site *site);
uint32_t free_site_rule(uint32_t stack);
