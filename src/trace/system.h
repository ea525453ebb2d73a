/* What the system says of this process. */
#pragma once

#include <stdint.h>

/* In bytes; 0 if it cannot be read. */
struct process_memory {
    uint64_t address_space, resident;
};

struct process_memory process_memory(void);
/* Its rank in a parallel job, as the launcher's variables give it; or -1. */
int32_t process_rank(void);
