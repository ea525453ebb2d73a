/* How memory goes over a run: growth and its look-alikes, pinned buffers, peaks and kills. Each
 * program frees all that it has at its end. With NO_STEPS it pauses instead of marking steps. */
#include "kernels.h"

#include <sys/wait.h>
#include <unistd.h>

enum { MOST_KEPT = 200000 };
static ftr_array kept[MOST_KEPT];
static int kept_count;

OWN_FRAME static ftr_array kilobytes(int64_t count) {
    return counted(ftr_array_new(FTR_F32, SIZES(256 * count))); /* @made */
}

static void keep(ftr_array array) {
    kept[kept_count++] = ftr_workspace_keep(array);
}

static void drop_all(void) {
    while (kept_count)
        ftr_array_free(kept[--kept_count]);
}

static void train(void (*each_step)(int step, int steps)) {
    int steps = (int)number_argument(100);
    for (int step = 0; step < steps; step++) {
        ftr_workspace_open();
        ftr_negative(kilobytes(1 + step % 3));
        each_step(step, steps);
        ftr_workspace_close();
        if (getenv("NO_STEPS"))
            usleep(800000 / (unsigned)steps);
        else
            ftr_step();
    }
    drop_all();
}

OWN_FRAME static void log_two(int step, int steps) {
    (void)step, (void)steps;
    for (volatile int i = 0; i < 2 * faulty; i++)
        keep(ftr_array_label(kilobytes(1), "history")); /* @grows */
}

static void steady_growth(void) {
    train(log_two);
}

static void log_now_and_then(int step, int steps) {
    if (step % 5 == 0)
        log_two(step, steps);
}

static void slow_growth(void) {
    train(log_now_and_then);
}

static void warm(int step, int steps) {
    if (step < steps / 3)
        keep(kilobytes(4));
}

static void warm_up(void) {
    train(warm);
}

static void cache(int step, int steps) {
    int room = steps * 9 / 10;
    if (step >= room)
        ftr_array_free(kept[step % room]);
    kept[step % room] = ftr_workspace_keep(kilobytes(4));
    kept_count += step < room;
}

static void bounded_cache(void) {
    train(cache);
}

static int period;

static void gather_and_flush(int step, int steps) {
    (void)steps;
    if (step % period == 0)
        drop_all();
    keep(kilobytes(4));
}

static void sawtooth(void) {
    const char *teeth = getenv("TEETH");
    long count = teeth ? strtol(teeth, NULL, 10) : 0;
    period = (int)(number_argument(100) / (count > 0 ? count : 4)) + 1;
    train(gather_and_flush);
}

static void keep_a_few_scores(void) {
    ftr_array scores = kilobytes(1024);
    ftr_array best = ftr_array_slice(scores, 0, 0, 10, 1); /* @sliced */
    keep(faulty ? best : ftr_abs(best));
}

static void pinned(void) {
    for (int i = 0; i < 30; i++) {
        ftr_workspace_open();
        keep_a_few_scores();
        ftr_workspace_close();
    }
    drop_all();
}

static void use_a_view_in_passing(int step, int steps) {
    (void)steps;
    ftr_array large = kilobytes(2048),
              view = ftr_array_slice(large, 0, 0, step % 2 ? 4 : 300000, 1);
    ftr_array_free(large);
    ftr_abs(view);
}

static void views_in_passing(void) {
    train(use_a_view_in_passing);
}

static void peak(void) {
    ftr_array table = ftr_array_label(kilobytes(300), "table"); /* @table */
    ftr_array weights = ftr_array_label(kilobytes(100), "weights");
    for (int step = 0; step < 5; step++) {
        ftr_workspace_open();
        ftr_scope_push("forward");
        for (volatile int i = 0; i < (step == 3 ? 4 + faulty : 1); i++)
            ftr_abs(weights); /* @activations */
        ftr_scope_pop();
        if (step == 1)
            ftr_max(ftr_array_slice(table, 0, 0, 4, 1), NULL); /* @last_use */
        ftr_workspace_close();
        ftr_step();
    }
}

static void lineage(void) {
    ftr_array x = ftr_array_label(kilobytes(1), "x"), y = ftr_abs(x); /* @first_op */
    ftr_array z = ftr_add(ftr_array_slice(y, 0, 0, 1, 1), x);         /* @second_op */
    ftr_op_run("abs", &x, 1, &y, 1, NULL);                            /* too late to matter to z */
    printf("%llu\n", (unsigned long long)z.id);
}

static ftr_status wait_for_the_end(const ftr_call *call) {
    ftr_array_free(ftr_abs(call->in->array));
    puts("waiting");
    fflush(stdout);
    return pause() ? FTR_OP_FAILED : FTR_OK;
}

static void stuck_in_an_op(void) {
    add_suspect((ftr_op){.inputs = 1, .outputs = 1, .cpu = wait_for_the_end});
    for (volatile int step = 0; step < 20; step++) { /* unrolled, it would be 20 sites */
        log_two(step, 0);
        ftr_step();
    }
    run_suspect(kilobytes(1), (ftr_array){0}, FTR_OK);
}

static void for_ever(void) {
    puts("waiting");
    fflush(stdout);
    for (int step = 0;; step++) {
        ftr_workspace_open();
        ftr_exp(ftr_negative(kilobytes(1 + step % 7)));
        if (kept_count < MOST_KEPT - 2)
            log_two(step, 0);
        ftr_workspace_close();
        ftr_step();
    }
}

/* The child of a growing process is level itself. */
static void forking(void) {
    for (int step = 0; step < 50; step++) {
        log_two(step, 0);
        ftr_step();
    }
    pid_t child = fork();
    for (int step = 0; child == 0 && step < 10; step++) {
        ftr_array_free(kilobytes(1));
        ftr_step();
    }
    EXPECT(child == 0 || waitpid(child, NULL, 0) == child);
    drop_all();
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {SCENARIO(steady_growth),
                                         SCENARIO(slow_growth),
                                         SCENARIO(warm_up),
                                         SCENARIO(bounded_cache),
                                         SCENARIO(sawtooth),
                                         SCENARIO(pinned),
                                         SCENARIO(views_in_passing),
                                         SCENARIO(peak),
                                         SCENARIO(stuck_in_an_op),
                                         SCENARIO(for_ever),
                                         SCENARIO(forking),
                                         SCENARIO(lineage),
                                         {0}};
    return play_on_device(scenarios, argc, argv);
}
