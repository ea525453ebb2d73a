#include "trace/reproducers.h"

#include "trace/journal.h"
#include "trace/notice.h"
#include "trace/options.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_REPRODUCERS = 32, MAX_SITES = MAX_REPRODUCERS * KIND_END, NAME_BYTES = 48 };

static _Atomic int attempts;

bool ftr_hook_wants_reproducer(void) {
    return *options.reproducers && !options.settings.chosen_call && attempts < MAX_REPRODUCERS;
}

/* An op's name may hold anything, such as "../" or a terminal's escapes. */
static void make_plain(char plain[NAME_BYTES], const char *name) {
    static const char kept[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-";
    snprintf(plain, NAME_BYTES, "%s", name ? name : "op");
    while (*(plain += strspn(plain, kept)))
        *plain++ = '_';
}

static void make_parents(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

/* An earlier process may have had the same id. These two leave the reason in errno. */
static bool make_folder(char path[PATH_MAX], const char *op, int number) {
    for (;; number++) {
        errno = ENAMETOOLONG;
        if (snprintf(path, PATH_MAX, "%s/%d-%d-%s", options.reproducers, getpid(), number, op) >=
            PATH_MAX)
            return false;
        make_parents(path);
        if (mkdir(path, S_IRWXU) == 0)
            return true;
        if (errno != EEXIST)
            return false;
    }
}

static bool write_file(int folder, const ftr_hook_file *file) {
    struct rlimit limit; /* passing it would end the process */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && file->size > limit.rlim_cur) {
        errno = EFBIG;
        return false;
    }
    int fd = openat(folder, file->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    size_t done = 0;
    for (ssize_t wrote; fd >= 0 && done < file->size; done += (size_t)wrote)
        if ((wrote = TEMP_FAILURE_RETRY(write(fd, file->bytes + done, file->size - done))) <= 0)
            break;
    return fd >= 0 && close(fd) == 0 && done == file->size;
}

/* Returns 0 or an errno. A failure leaves no folder. */
static int write_folder(char path[PATH_MAX], const char *op, int number,
                        const ftr_hook_details *details) {
    if (!make_folder(path, op, number))
        return errno;
    int folder = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int failure = folder < 0 ? errno : 0, tried = 0;
    while (!failure && tried < details->file_count)
        failure = write_file(folder, &details->files[tried++]) ? 0 : errno;
    while (failure && tried)
        unlinkat(folder, details->files[--tried].name, 0);
    if (failure)
        rmdir(path);
    if (folder >= 0)
        close(folder);
    return failure;
}

void ftr_hook_save_reproducer(ftr_hook_details *details, uint32_t op) {
    if (!*options.reproducers || __atomic_exchange_n(&details->saved, true, __ATOMIC_RELAXED))
        return;
    int number = ++attempts, saved_errno = errno, cancel_state, failure;
    if (number > MAX_REPRODUCERS)
        return;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    char name[NAME_BYTES], path[PATH_MAX];
    make_plain(name, journal_find(op));
    if (details->failure)
        notice("cannot save the call of op %s: %s", name, details->failure);
    else if ((failure = write_folder(path, name, number, details)))
        notice("cannot save the call of op %s in %s: %s", name, options.reproducers,
               strerrordesc_np(failure));
    else
        notice("saved a call of op %s; to run it again: functrace replay %s", name, path);
    if (number == MAX_REPRODUCERS)
        notice("no more calls will be saved: the limit is %d for a process", MAX_REPRODUCERS);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

static bool is_first_at(const struct finding *finding) {
    static _Atomic uint64_t sites[MAX_SITES];
    uint64_t site =
        ((uint64_t)finding->site.op << 32 | finding->site.call) * KIND_END + finding->site.kind + 1;
    for (int i = 0; i < MAX_SITES; i++) {
        uint64_t listed = 0;
        if (atomic_compare_exchange_strong(&sites[i], &listed, site) || listed == site)
            return listed == 0;
    }
    return false;
}

void reproducers_note(ftr_hook_details *details, const struct finding *finding) {
    if (details && (details->file_count || details->failure) && !finding->hidden_by &&
        is_first_at(finding))
        ftr_hook_save_reproducer(details, finding->site.op);
}
