#include "report/traces.h"

#include "report/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void close_trace(struct trace *trace) {
    munmap((void *)trace->bytes, trace->size);
    trace_free(trace);
}

static struct trace *map_trace(int fd, const char *path) {
    struct stat about;
    if (fstat(fd, &about) != 0 || !S_ISREG(about.st_mode) || about.st_size == 0) {
        error(0, 0, "%s: this is no trace: it is empty, or not a regular file", path);
        return NULL;
    }
    size_t size = (size_t)about.st_size;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED) {
        error(0, errno, "%s", path);
        return NULL;
    }
    char reason[256];
    struct trace *trace = trace_parse(bytes, size, true, reason, sizeof reason);
    if (!trace) {
        error(0, 0, "%s: %s", path, reason);
        munmap(bytes, size);
        return NULL;
    }
    struct flock lock = {.l_type = F_RDLCK};
    trace->running = fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK &&
                     !(trace->header.flags & TRACE_EXITED);
    trace->damaged &= !trace->running; /* it grew while it was being read */
    trace->path = checked(strdup(path));
    return trace;
}

/* Such as the child that a program forks only to exec something else. */
static bool is_idle_child(const struct trace *trace) {
    bool has_finding = false;
    for (size_t i = 0; i < trace->entry_count; i++) {
        const struct finding *finding = trace_entry(trace, i, ENTRY_FINDING);
        has_finding |= finding && finding->count;
    }
    return trace->header.flags & TRACE_FORKED && !trace->totals.arrays_created &&
           !trace->totals.ops_run && !has_finding;
}

static bool add_file(struct traces *traces, const char *path, const struct run_mark *run,
                     bool in_folder) {
    struct stat about;
    if (run && stat(path, &about) == 0 && about.st_mtime < run->began)
        return true;
    int fd =
        strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) {
        error(0, errno, "%s", path);
        return false;
    }
    struct trace *trace = map_trace(fd, path);
    close(fd);
    if (trace && ((run && trace->header.run != run->id) || (in_folder && is_idle_child(trace)))) {
        close_trace(trace);
    } else if (trace) {
        traces->items = grow(traces->items, traces->count, sizeof(struct trace *));
        traces->items[traces->count++] = trace;
    }
    return trace != NULL;
}

static int is_trace_name(const struct dirent *entry) {
    const char *suffix = strrchr(entry->d_name, '.');
    return suffix && strcasecmp(suffix, TRACE_SUFFIX) == 0;
}

static int compare_starts(const void *left, const void *right) {
    const struct trace_header *a = &(*(struct trace *const *)left)->header;
    const struct trace_header *b = &(*(struct trace *const *)right)->header;
    if (a->start_seconds != b->start_seconds)
        return a->start_seconds < b->start_seconds ? -1 : 1;
    return (a->pid > b->pid) - (a->pid < b->pid);
}

bool traces_open(struct traces *traces, const char *path, const struct run_mark *run) {
    *traces = (struct traces){0};
    struct dirent **names;
    int count = strcmp(path, "-") == 0 ? -1 : scandir(path, &names, is_trace_name, alphasort);
    if (count < 0)
        return add_file(traces, path, run, false);
    for (int i = 0; i < count; i++) {
        char *file;
        if (asprintf(&file, "%s/%s", path, names[i]->d_name) < 0)
            checked(NULL);
        traces->unreadable += !add_file(traces, file, run, true);
        free(file);
        free(names[i]);
    }
    free(names);
    if (traces->items)
        qsort(traces->items, traces->count, sizeof(struct trace *), compare_starts);
    return true;
}

void traces_close(struct traces *traces) {
    for (size_t i = 0; i < traces->count; i++)
        close_trace(traces->items[i]);
    free(traces->items);
}
