/* Clocks and memory for the benchmark programs, which print one number a line for run.py. */
#pragma once

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static inline double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline void *do_nothing(void *argument) {
    return argument;
}

/* The registry, like malloc, is quicker in a process that has never had a second thread. */
static inline void start_a_thread_if_asked(void) {
    pthread_t thread;
    if (getenv("BENCH_THREADED") && pthread_create(&thread, NULL, do_nothing, NULL) == 0)
        pthread_join(thread, NULL);
}

/* The proportional set size, which counts memory once however often it is mapped. */
static inline double pss_bytes(void) {
    char line[256];
    double bytes = 0;
    FILE *file = fopen("/proc/self/smaps_rollup", "re");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, "Pss:", 4) == 0)
            bytes = 1024 * strtod(line + 4, NULL);
    if (file)
        fclose(file);
    return bytes;
}

/* Nanoseconds for one repeat of `work`, over about `budget` seconds after a warm-up. */
static inline double time_each(void (*work)(long repeats), double budget) {
    long repeats = 1;
    double taken = 0;
    for (work(1); taken < budget / 8; repeats *= 2) {
        double start = seconds_now();
        work(repeats);
        taken = seconds_now() - start;
    }
    repeats = (long)((double)repeats / 2 * budget / taken) + 1;
    double start = seconds_now();
    work(repeats);
    return (seconds_now() - start) * 1e9 / (double)repeats;
}
