/* use-after-free and double-free on ids. */
#pragma once

#include "trace/thread.h"

/* Fails a call that was given an id that is not live, raising `kind` if the id once was. */
ftr_status lifetime_refuse(struct thread *thread, uint64_t id, enum finding_kind kind, uint32_t op)
    __attribute__((cold));
