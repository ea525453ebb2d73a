/* non-finite: the op that makes a NaN or an infinity from finite inputs. Inputs are searched only
 * if an output has one, except those that the op is about to overwrite. */
#pragma once

#include "check/calls.h"

void non_finite_begin(struct call *call);
void non_finite_end(struct thread *thread, struct call *call);
