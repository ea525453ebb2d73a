#include "report/export_draft.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static char target[PATH_MAX], draft[PATH_MAX + 32];
static volatile sig_atomic_t descriptor = -1;
static mode_t mode;

static void discard(void) {
    if (descriptor >= 0)
        unlink(draft);
}

static void discard_and_end(int number) {
    discard();
    signal(number, SIG_DFL);
    raise(number);
}

static void discard_at_the_end(void) {
    atexit(discard);
    static const int endings[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
        if (signal(endings[i], discard_and_end) == SIG_IGN)
            signal(endings[i], SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* so that the write fails instead */
}

/* As when a file is written in place, links are followed and permissions are kept. */
static bool find_target(const char *path) {
    struct stat about;
    if (stat(path, &about) == 0) {
        mode = about.st_mode & ACCESSPERMS;
        return access(path, W_OK) == 0 && realpath(path, target);
    }
    if (errno != ENOENT)
        return false;
    mode_t mask = umask(0);
    umask(mask);
    mode = DEFFILEMODE & ~mask;
    snprintf(target, sizeof target, "%s", path);
    return true;
}

const char *draft_begin(const char *path) {
    char copy[PATH_MAX], folder[PATH_MAX];
    if (!find_target(path))
        return NULL;
    snprintf(copy, sizeof copy, "%s", target);
    if (!realpath(dirname(copy), folder))
        return NULL;
    snprintf(draft, sizeof draft, "%s/.functrace-XXXXXX", folder);
    discard_at_the_end();
    descriptor = mkostemp(draft, O_CLOEXEC);
    return descriptor >= 0 ? draft : NULL;
}

bool draft_publish(void) {
    fchmod(descriptor, mode); /* some file systems have no modes */
    if (fsync(descriptor) != 0 || rename(draft, target) != 0)
        return false;
    close(descriptor);
    descriptor = -1;
    return true;
}
