/* Capturing stacks, as journal numbers; 0 is an unknown stack. */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <ucontext.h>

/* Held while a new stack is learnt. Known ones take no lock. */
extern pthread_mutex_t stack_lock;

void stack_load_unwinder(void);
void stack_hide_module(const void *address);
uint32_t stack_capture(const void *frame_address);
/* The stack that a signal interrupted. */
uint32_t stack_capture_fault(const ucontext_t *context);
/* The part of a stack from the frame that resumes at an address. */
uint32_t stack_outwards_of(uint32_t stack, uintptr_t return_address);
/* A line for each frame, with no symbols. */
void stack_print_offsets(FILE *out, uint32_t stack);

/* The stack of this function's caller. It makes this one function keep a frame pointer. */
#define CALLER_STACK() stack_capture(__builtin_frame_address(0))
