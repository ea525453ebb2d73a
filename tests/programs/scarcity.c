/* Too little address space, memory or disk. The program's own malloc, mmap and posix_fallocate
 * stand in for the C library's, and fail when told to. */
#include "workload.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTBEGIN(*-reserved-identifier, *-parameter-name) */
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t),
    *__libc_memalign(size_t, size_t), __libc_free(void *);

static _Atomic long allocations, doomed, live_blocks, disk_claims = -1;

static bool is_granted(void) {
    if (!doomed || ++allocations != doomed)
        return true;
    errno = ENOMEM;
    return false;
}

static void *count_block(void *block) {
    live_blocks += block != NULL;
    return block;
}

void *malloc(size_t size) {
    return is_granted() ? count_block(__libc_malloc(size)) : NULL;
}

void *calloc(size_t count, size_t size) {
    return is_granted() ? count_block(__libc_calloc(count, size)) : NULL;
}

void *realloc(void *block, size_t size) {
    if (!block)
        return malloc(size);
    return is_granted() ? __libc_realloc(block, size) : NULL;
}

void *aligned_alloc(size_t alignment, size_t size) {
    return is_granted() ? count_block(__libc_memalign(alignment, size)) : NULL;
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    void *got = aligned_alloc(alignment, size);
    if (got)
        *block = got;
    return got ? 0 : ENOMEM;
}

void free(void *block) {
    live_blocks -= block != NULL;
    __libc_free(block);
}

void *mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset) {
    return is_granted() ? (void *)syscall(SYS_mmap, at, size, protection, flags, fd, offset)
                        : MAP_FAILED;
}

int posix_fallocate(int fd, off_t offset, off_t size) {
    if (disk_claims == 0)
        return ENOSPC;
    disk_claims--;
    return ftruncate(fd, offset + size) == 0 ? 0 : errno;
}
/* NOLINTEND(*-reserved-identifier, *-parameter-name) */

static int refusals;

/* Only one allocation fails, so the second try succeeds, and the results are as without it. */
static bool is_refused(bool succeeded) {
    if (succeeded)
        return false;
    EXPECT(ftr_last_status() == FTR_OUT_OF_MEMORY && strstr(ftr_last_error(), "memory"));
    EXPECT(++refusals == 1);
    ftr_clear_error();
    return true;
}

#define INSIST(success) while (is_refused(success))

static void use_everything(const char *device, int64_t size) {
    ftr_array x, view, y = {0}, z, sum;
    INSIST(ftr_device_use(device) == FTR_OK);
    INSIST(ftr_workspace_open() == FTR_OK);
    INSIST(ftr_scope_push(device) == FTR_OK);
    INSIST((x = ftr_array_new(FTR_F32, SIZES(size, 4))).id);
    INSIST(ftr_array_write(x));
    counted(x);
    INSIST((view = ftr_array_transpose(x, NULL)).id);
    INSIST((z = ftr_softmax(view, NULL)).id);
    INSIST((sum = ftr_sum(z, FTR_ATTRS(ftr_attr_int("axes", 0)))).id);
    INSIST(ftr_op_run("add", (ftr_array[]){x, x}, 2, &x, 1, NULL) == FTR_OK);
    INSIST(ftr_op_run("triple", &x, 1, &y, 1, NULL) == FTR_OK);
    INSIST(ftr_op_run("triple", &y, 1, &x, 1, NULL) == FTR_OK);
    INSIST(ftr_array_read(sum));
    consume(sum);
    consume(x);
    EXPECT(ftr_scope_pop() == FTR_OK && ftr_workspace_close() == FTR_OK);
}

static void mutate_if_faulty(void) {
    ftr_array x, y = {0};
    INSIST(ftr_device_use("cpu") == FTR_OK);
    INSIST((x = ftr_array_from((float[]){1, 2, 3}, FTR_F32, SIZES(3))).id);
    planted = faulty;
    INSIST((ftr_op_run("triple", &x, 1, &y, 1, NULL), y.id)); /* @call */
    consume(y);
    ftr_array_free(x);
}

/* The argument is the number of the allocation to fail. */
static void allocation_fails(void) {
    doomed = strtol(argument, NULL, 10);
    INSIST(ftr_op_register(&triple_op) == FTR_OK);
    use_everything("cpu", 2);
    use_everything("sim", 5000);
    mutate_if_faulty();
    doomed = 0;
    fprintf(stderr, "pid=%d allocations=%ld refusals=%d blocks=%ld\n", getpid(), allocations,
            refusals, live_blocks);
}

/* The argument is the MiB of address space to allow, beyond what loading took. */
static void address_space(void) {
    char pages[64];
    FILE *usage = fopen("/proc/self/statm", "r");
    EXPECT(usage && fgets(pages, sizeof pages, usage));
    fclose(usage);
    rlim_t limit = strtoul(pages, NULL, 10) * 4096 + (strtoul(argument, NULL, 10) << 20);
    EXPECT(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0);
    EXPECT(ftr_op_register(&triple_op) == FTR_OK);
    mutate_if_faulty();
    for (int i = 0; i < 40; i++) /* in all, more than the smaller limits */
        work(100000 + i, false);
}

/* The argument is how many times the trace may grow. */
static void disk_fills(void) {
    disk_claims = strtol(argument, NULL, 10);
    EXPECT(ftr_op_register(&triple_op) == FTR_OK);
    for (int i = 0; i < 10000; i++)
        work(8, false);
    mutate_if_faulty();
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {
        SCENARIO(allocation_fails), SCENARIO(address_space), SCENARIO(disk_fills), {0}};
    int status = play(scenarios, argc, argv);
    print_digest();
    return status;
}
