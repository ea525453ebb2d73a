/* stale-copy: shields on the host copy while pointers into it must not be used. */
#pragma once

#include "check/calls.h"

void stale_note(struct thread *thread, struct record *record, ftr_hook_copies copies, uint32_t op);
/* The host copy may be used freely again. */
void stale_forget(struct record *owner);
