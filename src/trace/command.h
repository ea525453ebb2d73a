/* Symbols need libdw, which does not belong in other people's processes. So whatever takes
 * symbols is left to the `functrace` command, which gets the trace as its standard input. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAX_COMMAND_WORDS = 10 };

/* Finds the command, before the program can change directory. */
void command_locate(void);
const char *command_path(void);
/* Runs it with its output on `fd`, and waits. `words` ends at NULL. Returns NULL, or why not. */
const char *command_run(int fd, const char *const *words);
/* For a question that it answers with a number. Leaves *answer alone if it does not. */
bool command_ask(const char *const *words, uint64_t *answer);
