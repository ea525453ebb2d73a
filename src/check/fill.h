/* unwritten-output. An output is filled with a random pattern before the kernel, and searched for
 * it afterwards. Any bits can be a real result, so only what chance cannot explain is reported. */
#pragma once

#include "check/calls.h"

/* For an output that the op does not read. `is_blank` says that it holds nothing to keep. */
void fill_begin(struct thread *thread, struct call *call, const struct operand *output,
                bool is_blank);
/* For a pure op: whether a second run is needed to tell, in which case it is filled again. */
bool fill_prepare_second_run(struct call *call);
/* Puts the old contents back where the op left the fill, and returns those elements. */
struct tally fill_end(struct call *call, const struct operand *output, bool kernel_succeeded);
void fill_report(struct thread *thread, struct call *call, const struct operand *output,
                 struct tally elements);
