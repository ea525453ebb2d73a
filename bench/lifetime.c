/* Nanoseconds to make and free 256 bytes, 20 frames below main, by 64 call paths that are taken
 * in a shuffled order. With WITH_MALLOC it is a malloc and a free, for the heap tools. */
#include "measure.h"

#ifndef WITH_MALLOC
#include <functrace.h>
#endif

enum { PATHS = 64 };
static unsigned order[PATHS];
static volatile unsigned sink;

__attribute__((noinline)) static void frame_0(unsigned path) {
#ifdef WITH_MALLOC
    void *volatile block = malloc(256);
    free(block);
#else
    ftr_array_free(ftr_array_new(FTR_F32, 1, (int64_t[]){64}));
#endif
    sink = path;
}

/* The store after each call keeps it from becoming a jump. */
#define FRAME(number, inner)                                                                       \
    __attribute__((noinline)) static void frame_##number(unsigned path) {                          \
        frame_##inner(path);                                                                       \
        sink = number;                                                                             \
    }

/* Two call sites, so each of these doubles the paths. */
#define FORK(number, inner)                                                                        \
    __attribute__((noinline)) static void frame_##number(unsigned path) {                          \
        if (path & 1) {                                                                            \
            frame_##inner(path >> 1);                                                              \
            __asm__ volatile("# odd");                                                             \
        } else {                                                                                   \
            frame_##inner(path >> 1);                                                              \
            __asm__ volatile("# even");                                                            \
        }                                                                                          \
    }

/* clang-format off */
FRAME(1, 0)   FORK(2, 1)    FRAME(3, 2)   FRAME(4, 3)   FORK(5, 4)    FRAME(6, 5)
FRAME(7, 6)   FORK(8, 7)    FRAME(9, 8)   FRAME(10, 9)  FORK(11, 10)  FRAME(12, 11)
FRAME(13, 12) FORK(14, 13)  FRAME(15, 14) FRAME(16, 15) FORK(17, 16)  FRAME(18, 17)

static void lifetimes(long repeats) {
    /* clang-format on */
    for (long i = 0; i < repeats; i++)
        frame_18(order[i % PATHS]);
}

/* With an argument, it makes that many and times nothing. */
int main(int argc, char **argv) {
    unsigned seed = 1;
    for (unsigned i = 0; i < PATHS; i++) {
        unsigned other = (unsigned)rand_r(&seed) % (i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    if (argc > 1)
        lifetimes(strtol(argv[1], NULL, 10));
    else
        printf("%f\n", time_each(lifetimes, 0.25));
    return 0;
}
