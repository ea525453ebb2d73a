/* Crowds of threads, fork beside them, and exec. */
#include "workload.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CROWD = 64, LARGE = 100000 };

static pthread_barrier_t barrier;
static ftr_array common, passed_on[CROWD];

static void meet(void) {
    pthread_barrier_wait(&barrier);
}

static pthread_t start(void *(*function)(void *), intptr_t number) {
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, function, (void *)number) == 0);
    return thread;
}

static void use_sim_if(bool condition) {
    EXPECT(ftr_device_use(condition ? "sim" : "cpu") == FTR_OK);
}

/* Tells the test which thread and process a finding must name. */
static bool is_culprit(bool chosen) {
    if (chosen && faulty)
        fprintf(stderr, "culprit %d %d\n", getpid(), gettid());
    return chosen && faulty;
}

static void *member(void *argument_number) {
    intptr_t number = (intptr_t)argument_number;
    use_sim_if(number % 2);
    inside_kernel = meet; /* all are inside an op at once */
    for (int round = 0; round < 4; round++) {
        work(round % 2 ? 5000 : 8 + number, is_culprit(number == 38 && round == 2));
        passed_on[number] = ftr_add(common, common);
        meet();
        consume(passed_on[(number + 1) % CROWD]);
    }
    return NULL;
}

static void crowd(void) {
    pthread_t threads[CROWD];
    pthread_barrier_init(&barrier, NULL, CROWD);
    common = vector(100);
    for (int i = 0; i < CROWD; i++)
        threads[i] = start(member, i);
    for (int i = 0; i < CROWD; i++)
        pthread_join(threads[i], NULL);
    consume(common);
}

static pthread_key_t parting_gift;

static void consume_at_thread_exit(void *id) {
    consume((ftr_array){(uintptr_t)id});
}

static void *mayfly(void *number) {
    work(8, is_culprit((intptr_t)number == 2900));
    pthread_setspecific(parting_gift, (void *)vector(4).id);
    return NULL;
}

static int count_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    EXPECT(maps);
    int count = 0;
    for (char line[4096]; !ferror(maps) && !feof(maps) && fgets(line, sizeof line, maps);)
        count++;
    fclose(maps);
    return count;
}

/* The key is younger than the library's, so its destructor runs after the library's own. */
static void short_lived(void) {
    work(8, false);
    pthread_key_create(&parting_gift, consume_at_thread_exit);
    int before = count_mappings();
    for (int i = 0; i < 3000; i += 2) {
        pthread_t one = start(mayfly, i), other = start(mayfly, i + 1);
        pthread_join(one, NULL);
        pthread_join(other, NULL);
    }
    EXPECT(count_mappings() < before + 100);
}

static void in_child(void (*function)(void)) {
    pid_t child = fork();
    if (child == 0) {
        alarm(60); /* a lock that was left held must not outlast the test */
        function();
        print_digest();
        exit(0);
    }
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

static void park(void) {
    meet();
    meet();
}

static void *parked(void *number) {
    inside_kernel = park;
    EXPECT(ftr_op_run("triple", &common, 1, &passed_on[(intptr_t)number], 1, NULL) == FTR_OK);
    return NULL;
}

/* The ops that held these arrays do not exist here, so this is no race. */
static void take_over_operands(void) {
    EXPECT(ftr_op_run("add", (ftr_array[]){common, common}, 2, &passed_on[0], 1, NULL) == FTR_OK);
    consume(passed_on[0]);
    consume(counted(common));
    work(LARGE, is_culprit(true));
    pthread_join(start(mayfly, 0), NULL);
}

static void fork_beside_kernels(void) {
    pthread_barrier_init(&barrier, NULL, 3);
    common = vector(LARGE);
    passed_on[0] = vector(LARGE); /* one op is given its output, and one allocates it */
    pthread_key_create(&parting_gift, consume_at_thread_exit);
    pthread_t threads[] = {start(parked, 0), start(parked, 1)};
    meet();
    in_child(take_over_operands);
    meet();
    for (int i = 0; i < 2; i++) {
        pthread_join(threads[i], NULL);
        consume(passed_on[i]);
    }
    consume(common);
}

static _Atomic bool stop;
static int forks;

static void *busy(void *on_sim) {
    use_sim_if(on_sim);
    meet();
    for (int64_t i = 0; !stop; i++) {
        ftr_array x = vector(i % 8 ? 1 + i % 100 : 20000), y = ftr_add(x, x), z = ftr_exp(common);
        EXPECT(*(const float *)ftr_array_read(y) == 2);
        EXPECT(!ftr_array_free(x) && !ftr_array_free(y) && !ftr_array_free(z));
    }
    return NULL;
}

static void work_on_both_devices(void) {
    work(20000, is_culprit(forks == 7));
    use_sim_if(true);
    work(8, false);
    consume(counted(common));
}

static void fork_beside_busy_threads(void) {
    pthread_barrier_init(&barrier, NULL, 3);
    common = vector(16);
    pthread_t threads[] = {start(busy, false), start(busy, true)};
    meet();
    for (; forks < 10; forks++)
        in_child(work_on_both_devices);
    stop = true;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    consume(common);
}

static const volatile float *kept;

static void push_through_quarantine(void) {
    for (int i = 0; i < 6; i++)
        work(LARGE, false);
}

static void load_freed(void) {
    if (is_culprit(true))
        (void)kept[1]; /* @load_freed */
    push_through_quarantine();
}

static void fork_with_quarantine(void) {
    ftr_array x = vector(LARGE);
    kept = ftr_array_read(x);
    ftr_array_free(x); /* @freed */
    in_child(load_freed);
    push_through_quarantine();
}

static void load_from_host(void) {
    if (!is_culprit(true))
        kept = ftr_array_read(common);
    float first = kept[0]; /* @load_stale */
    EXPECT(faulty || first == 2);
    consume(common);
}

/* Below level full, the op is still in the device's queue at the fork. */
static void fork_with_stale_copy(void) {
    use_sim_if(true);
    kept = ftr_array_read(common = vector(LARGE));
    EXPECT(ftr_op_run("add", (ftr_array[]){common, common}, 2, &common, 1, NULL) == FTR_OK);
    in_child(load_from_host);
    consume(common);
}

static int count_inheritable_descriptors(void) {
    int count = 0;
    for (int fd = 0; fd < 100; fd++)
        count += fcntl(fd, F_GETFD) == 0;
    return count;
}

/* The array that is live at the exec is no leak. */
static void replaced(void) {
    int before = count_inheritable_descriptors();
    vector(4);
    work(LARGE, faulty);
    EXPECT(count_inheritable_descriptors() == before);
    print_digest();
    execl("/proc/self/exe", "successor", "successor", faulty ? "faulty" : "correct", NULL);
    EXPECT(false);
}

static void successor(void) {
    work(8, faulty);
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {SCENARIO(crowd),
                                         SCENARIO(short_lived),
                                         SCENARIO(fork_beside_kernels),
                                         SCENARIO(fork_beside_busy_threads),
                                         SCENARIO(fork_with_quarantine),
                                         SCENARIO(fork_with_stale_copy),
                                         SCENARIO(replaced),
                                         SCENARIO(successor),
                                         {0}};
    EXPECT(ftr_op_register(&triple_op) == FTR_OK);
    int status = play(scenarios, argc, argv);
    print_digest();
    return status;
}
