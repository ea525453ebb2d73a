/* Runs each check of an op's operands, in the order that lets one fault give one finding. */
#pragma once

#include "check/calls.h"

/* Before the call is listed. Puts read-only addresses in op->operands. False without memory. */
bool inspect_take_operands(struct thread *thread, struct call *call, const ftr_hook_op *op);
/* Once it is listed. */
void inspect_before_kernel(struct thread *thread, struct call *call, const ftr_hook_op *op);
/* Once it is not. */
void inspect_after_kernel(struct thread *thread, struct call *call, bool kernel_succeeded);
/* User code is being given an address in one mapping of the view's host memory. */
void inspect_note_pointer(struct record *record, int mapping, uint32_t stack);
/* Looks for damage that no op or free has come across yet. */
void inspect_everything(struct thread *thread, uint32_t stack);
