/* Writing the files that a client made of an op call to a new folder. It takes no lock, so that
 * the handlers of traps and crashes can do it. */
#pragma once

#include "trace/format.h"

#include <functrace/hooks.h>

/* For a finding that has been raised in the call with these details, which may be NULL. */
void reproducers_note(ftr_hook_details *details, const struct finding *finding);
