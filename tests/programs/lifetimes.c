/* Leaks, stale ids, the delete guards, and processes. */
#include "scenario.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

OWN_FRAME static ftr_array vector(int64_t size) {
    return counted(ftr_array_new(FTR_F32, 1, &size)); /* @made */
}

static void churn(long count) {
    for (long i = 0; i < count; i++)
        ftr_array_free(ftr_array_new(FTR_F32, SIZES(4)));
}

static void use_after_free(void) {
    ftr_array x = ftr_array_label(vector(4), "stale"), other = vector(4);
    ftr_array_free(x); /* @freed */
    churn(strtol(argument, NULL, 10));
    ftr_array y = ftr_add(other, faulty ? x : other); /* @used */
    EXPECT(faulty ? !y.id && ftr_last_status() == FTR_USE_AFTER_FREE : y.id != 0);
    ftr_array_free(y);
    ftr_array_free(other);
}

static void double_free(void) {
    ftr_array x = vector(4), view = ftr_array_slice(x, 0, 0, 2, 1);
    ftr_array_free(x);                                     /* @first_free */
    ftr_status status = ftr_array_free(faulty ? x : view); /* @second_free */
    EXPECT(status == (faulty && !getenv("QUIET") ? FTR_DOUBLE_FREE : FTR_OK));
    if (faulty)
        ftr_array_free(view);
}

static void store_after_free(void) {
    churn(3); /* earlier arrays at the same address */
    ftr_array x = vector(4);
    volatile float *data = faulty ? (float *)ftr_array_read(x) : ftr_array_write(x);
    if (faulty)
        ftr_array_free(x); /* @gone */
    data[1] = 0;           /* @stale_store */
    if (!faulty)
        ftr_array_free(x);
}

static void after_workspace(void) {
    ftr_workspace_open();
    ftr_array x = vector(4);
    if (!faulty)
        ftr_workspace_keep(x);
    ftr_workspace_close();                /* @closed */
    EXPECT(!ftr_array_read(x) == faulty); /* @read_late */
    if (!faulty)
        ftr_array_free(x);
}

static void lose(ftr_array array) {
    if (!faulty)
        ftr_array_free(array);
}

static void leaks(void) {
    ftr_array_constant(&(float){1}, FTR_F32, 0, NULL);
    ftr_array small = ftr_array_label(vector(2), *argument ? argument : "small"); /* @small */
    for (int i = 0; i < 5; i++)
        lose(ftr_exp(small)); /* @many */
    lose(small);
    ftr_array large = vector(1000);
    for (int i = 0; i < 3; i++)
        lose(ftr_array_slice(large, 0, 0, 1 + i / 2, 1)); /* @views */
    ftr_array_free(large);
}

static ftr_array freed_by_handler, freed_by_destructor;

static void free_at_exit(void) {
    lose(freed_by_handler);
}

__attribute__((destructor)) static void free_in_destructor(void) {
    lose(freed_by_destructor);
}

static void freed_late(void) {
    atexit(free_at_exit);
    freed_by_handler = vector(1);
    freed_by_destructor = vector(2);
    puts("the program's own output");
}

static void own_status(void) {
    lose(vector(1));
    exit(7);
}

static void killed(void) {
    vector(25); /* @alive */
    raise(SIGKILL);
}

static void report_now(void) {
    ftr_array x = vector(25);
    EXPECT(ftr_report_now(STDOUT_FILENO, argument) == FTR_OK);
    ftr_array_free(x);
}

static void set_in_c(void) {
    EXPECT(ftr_option_set("level", "loud") == FTR_INVALID_ARGUMENT);
    EXPECT(ftr_option_set("level", "leaks") == FTR_OK);
    lose(vector(1));
}

static void long_life(void) {
    ftr_scope_push("life");
    ftr_array x = ftr_array_label(vector(4), "subject");
    ftr_array view = ftr_array_slice(x, 0, 0, 2, 1); /* @viewed */
    ftr_step();
    EXPECT(ftr_device_use("sim") == FTR_OK);
    ftr_op_run("add", (ftr_array[]){x, x}, 2, &x, 1, NULL); /* @added */
    ftr_array_read(x);
    ftr_scope_pop();
    churn(strtol(argument, NULL, 10));
    lose(x); /* the view holds the buffer for now */
    ftr_array_free(view);
    printf("%llu\n", (unsigned long long)x.id);
    if (getenv("WAIT") && fflush(stdout) == 0)
        getchar();
}

static const void *address_seen;

static ftr_status note_address(const ftr_call *call) {
    address_seen = call->in[0].data;
    return FTR_OK;
}

/* Whether a freed array's memory of one kind is handed out again. */
static void guards(void) {
    ftr_op op = {.name = "note", .inputs = 1, .cpu = note_address, .sim = note_address};
    ftr_op_register(&op);
    EXPECT(ftr_device_use(strcmp(argument, "special") == 0 ? "sim" : "cpu") == FTR_OK);
    static const void *seen[3000];
    bool reused = false;
    for (int64_t i = 0; i < 3000; i++) {
        bool shapes = strcmp(argument, "shape") == 0;
        ftr_array x = vector(shapes ? 1 + i : 64);
        ftr_operand about;
        EXPECT(ftr_op_run("note", &x, 1, NULL, 0, NULL) == FTR_OK);
        EXPECT(ftr_array_describe(x, &about) == FTR_OK);
        seen[i] = shapes ? about.shape : address_seen;
        for (int64_t j = 0; j < i; j++)
            reused |= seen[j] == seen[i];
        ftr_array_free(x);
    }
    puts(reused ? "reused" : "kept");
}

static void wait_for(pid_t child, int expected) {
    int status;
    EXPECT(waitpid(child, &status, 0) == child && WIFEXITED(status));
    EXPECT(WEXITSTATUS(status) == expected);
}

static void check_sum(ftr_array x, float expected) {
    ftr_array sum = ftr_sum(x, NULL);
    EXPECT(*(const float *)ftr_array_read(sum) == expected);
    ftr_array_free(sum);
}

static ftr_array filled(int64_t size, float value) {
    ftr_array x = ftr_array_new(FTR_F32, 1, &size);
    float *data = ftr_array_write(x);
    for (int64_t i = 0; i < size; i++)
        data[i] = value;
    return x;
}

static _Atomic bool is_busy;

/* AddressSanitizer's malloc can be left locked by a fork, so under it this thread only waits. A
 * thread's start calls malloc too, so the fork comes after that. */
static void *keep_busy(void *stop) {
    bool under_asan = dlsym(RTLD_DEFAULT, "__asan_init");
    is_busy = true;
    while (!*(_Atomic bool *)stop)
        churn(under_asan ? 0 : 100);
    return NULL;
}

/* Each side writes while the other is looking. The sums start OpenMP's threads on both. */
static void forked(void) {
    const int64_t sizes[] = {4, 100000, 3000000};
    ftr_array arrays[3];
    for (int i = 0; i < 3; i++)
        check_sum(arrays[i] = filled(sizes[i], 1), (float)sizes[i]);
    _Atomic bool stop = false;
    pthread_t thread;
    int gate[2];
    EXPECT(pipe(gate) == 0 && pthread_create(&thread, NULL, keep_busy, &stop) == 0);
    while (!is_busy)
        sched_yield();
    pid_t child = fork();
    if (child == 0)
        EXPECT(read(gate[0], &(char){0}, 1) == 1);
    for (int i = 0; i < 3; i++) {
        *(float *)ftr_array_write(arrays[i]) += child ? 1 : 5;
        check_sum(arrays[i], (float)sizes[i] + (child ? 1.0F : 5.0F));
    }
    if (child == 0) {
        ftr_array_free(arrays[0]);
        lose(vector(3)); /* @in_child */
        exit(0);
    }
    EXPECT(write(gate[1], "", 1) == 1);
    wait_for(child, 0);
    stop = true;
    pthread_join(thread, NULL);
    for (int i = 0; i < 3; i++) {
        check_sum(arrays[i], (float)sizes[i] + 1);
        EXPECT(ftr_array_free(arrays[i]) == FTR_OK);
    }
}

OWN_FRAME static void new_frame(void) {
    ftr_array_free(vector(1));
    __asm__ volatile("");
}

/* Has the unwinder learn a frame on a page that it has not read before. */
OWN_FRAME static void far_down_the_stack(void) {
    char room[50000];
    new_frame();
    __asm__ volatile("" : : "r"(room) : "memory");
}

/* As a daemon does; the descriptor's number then goes to a file of the program's own. */
static void closes_descriptors(void) {
    ftr_array_free(vector(1));
    for (int fd = STDERR_FILENO + 1; fd < 20; fd++)
        close(fd);
    for (int i = 0; i < 10; i++)
        EXPECT(open(argument, O_RDWR | O_CREAT, 0600) >= 0);
    errno = EDOM;
    churn(100000);
    far_down_the_stack();
    EXPECT(errno == EDOM);
    for (int fd = STDERR_FILENO + 1; fd <= STDERR_FILENO + 10; fd++)
        EXPECT(lseek(fd, 0, SEEK_CUR) == 0);
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {SCENARIO(use_after_free),
                                         SCENARIO(double_free),
                                         SCENARIO(store_after_free),
                                         SCENARIO(after_workspace),
                                         SCENARIO(leaks),
                                         SCENARIO(freed_late),
                                         SCENARIO(own_status),
                                         SCENARIO(killed),
                                         SCENARIO(report_now),
                                         SCENARIO(set_in_c),
                                         SCENARIO(long_life),
                                         SCENARIO(guards),
                                         SCENARIO(forked),
                                         SCENARIO(closes_descriptors),
                                         {0}};
    return play(scenarios, argc, argv);
}
