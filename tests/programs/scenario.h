/* Programs for the Python tests: `PROGRAM SCENARIO faulty|correct [ARGUMENT]`. Each scenario has
 * a bug or, with `correct`, does much the same without it. Tests find lines by their @marks. */
#pragma once

#include <functrace.h>
#include <stdlib.h>
#include <string.h>

#define SIZES(...)                                                                                 \
    sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), (int64_t[]) {                              \
        __VA_ARGS__                                                                                \
    }
#define SCENARIO(function) {#function, function}
#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OWN_FRAME __attribute__((noinline))

struct scenario {
    const char *name;
    void (*run)(void);
};

static bool faulty;
static const char *argument = "";

static inline void expect(bool holds, const char *condition, int line) {
    if (holds)
        return;
    fprintf(stderr, "line %d: not so: %s (%s)\n", line, condition, ftr_last_error());
    exit(1);
}

/* Fills in 1, 2, 3, ... */
static inline ftr_array counted(ftr_array array) {
    ftr_operand about;
    EXPECT(ftr_array_describe(array, &about) == FTR_OK);
    float *data = ftr_array_write(array);
    for (int64_t i = 0; i < about.count; i++)
        data[i] = (float)(i + 1);
    return array;
}

static inline int play(const struct scenario *scenarios, int argc, char **argv) {
    for (; argc >= 3 && scenarios->name; scenarios++) {
        if (strcmp(argv[1], scenarios->name) != 0)
            continue;
        faulty = strcmp(argv[2], "faulty") == 0;
        argument = argc > 3 ? argv[3] : "";
        scenarios->run();
        return 0;
    }
    return 2;
}
