/* input-mutated: choosing how each input is watched, and judging it when the op ends. */
#pragma once

#include "check/calls.h"

/* Before the call is listed. Chooses the read-only address of each input that can have one. */
void mutation_watch_inputs(struct thread *thread, struct call *call);
/* After the call is no longer listed. */
void mutation_judge_inputs(struct thread *thread, struct call *call);
/* The thread is about to write an array by legal means, which may be an input of an op that it
 * is in the middle of. */
void mutation_note_write(struct thread *thread, const struct record *record, uint32_t stack);

/* Starts a finding about one input of a call. */
void mutation_begin_finding(struct finding *finding, const struct thread *thread,
                            const struct call *call, const struct watched *input);
/* With the calls frozen: raises it, and keeps other comparisons from raising it again. `owner` and
 * `input` are NULL where unknown. Returns as finding_raise does. */
struct finding *mutation_raise(struct thread *thread, struct finding *finding, struct record *owner,
                               const struct watched *input);
/* An op inside the kernel may have put a shield on the input. */
const struct elements *readable_elements(const struct watched *input);
bool inputs_overlap(const struct watched *a, const struct watched *b);
/* For two operands of one call. */
bool operands_overlap(const struct operand *a, const struct operand *b);
