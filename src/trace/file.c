#include "trace/file.h"

#include "trace/notice.h"
#include "trace/options.h"
#include "trace/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>
#include <utlist.h>

/* A trace that is not kept lives in memory, and only the exit report reads its events. */
enum { UNKEPT_EVENT_LIMIT = 4 << 20 };

struct mapping {
    void *address, *fork_copy;
    size_t size;
    struct mapping *prev, *next;
};

/* Where a stored block lies. These form a queue, oldest first. */
struct stored_block {
    off_t offset;
    struct stored_block *prev, *next;
};

pthread_mutex_t file_lock = PTHREAD_MUTEX_INITIALIZER;
static struct trace_header unmapped_header;
struct trace_header *trace_header = &unmapped_header;

static int fd = -1;
static struct stat identity;
static char path[PATH_MAX + 64];
static off_t file_size;
static bool broken;
static struct mapping *mappings;
static struct stored_block *stored;
static uint64_t stored_bytes;
static int64_t start_nanoseconds;

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

void file_calibrate(void) {
    double ticks = (double)(clock_ticks() - trace_header->start_ticks);
    trace_header->ticks_per_second =
        (uint64_t)(ticks * 1e9 / (double)(nanoseconds() - start_nanoseconds + 1));
}

/* A program may close descriptors that it does not know, and reuse the number for its own data. */
int file_descriptor(void) {
    struct stat now;
    bool ours = fd >= 0 && fstat(fd, &now) == 0 && now.st_dev == identity.st_dev &&
                now.st_ino == identity.st_ino;
    return ours ? fd : -1;
}

const char *file_path(void) {
    return *path ? path : NULL;
}

static bool give_up(int error) {
    if (!broken)
        notice("cannot write the trace (%s); the workload goes on, but its report will be partial",
               strerror(error));
    broken = true;
    trace_header->flags |= TRACE_WRITE_FAILED;
    return false;
}

void file_lacks_memory(void) {
    pthread_mutex_lock(&file_lock);
    give_up(ENOMEM);
    pthread_mutex_unlock(&file_lock);
}

static bool is_writable(void) {
    return fd >= 0 && !broken && (file_descriptor() >= 0 || give_up(EBADF));
}

/* Claims disk space now, so that a full disk is a message here and not SIGBUS at some store. */
static bool reserve(size_t size) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)file_size + size > limit.rlim_cur)
        return give_up(EFBIG); /* going past it would raise SIGXFSZ */
    int error;
    while ((error = posix_fallocate(fd, file_size, (off_t)size)) == EINTR)
        continue;
    if (error)
        return give_up(error);
    file_size += (off_t)size;
    return true;
}

static void *map_appended(size_t size) {
    if (!is_writable() || !reserve(size))
        return NULL;
    void *mapped =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, file_size - (off_t)size);
    if (mapped != MAP_FAILED)
        return mapped;
    give_up(errno);
    return NULL;
}

static void *map_private(size_t size) {
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return mapped == MAP_FAILED ? NULL : mapped;
}

static void *map_pages(size_t size) {
    struct mapping *mapping = fd >= 0 ? calloc(1, sizeof *mapping) : NULL;
    void *address = mapping ? map_appended(size) : NULL;
    if (!address) {
        if (fd >= 0)
            give_up(ENOMEM);
        free(mapping);
        return map_private(size);
    }
    mapping->address = address;
    mapping->size = size;
    DL_APPEND(mappings, mapping);
    return address;
}

struct extent *file_map_extent(enum extent_kind kind, size_t size, uint32_t first_slot) {
    int saved_errno = errno;
    size = (sizeof(struct extent) + size + TRACE_PAGE - 1) / TRACE_PAGE * TRACE_PAGE;
    pthread_mutex_lock(&file_lock);
    struct extent *extent = map_pages(size);
    if (extent) {
        extent->size = size;
        extent->first_slot = first_slot;
        __atomic_store_n(&extent->kind, kind, __ATOMIC_RELEASE);
        trace_header->size = (uint64_t)file_size;
    }
    pthread_mutex_unlock(&file_lock);
    errno = saved_errno;
    return extent;
}

static struct stored_block *next_block_place(void) {
    uint64_t limit = options.trace_limit;
    if (!*path && limit > UNKEPT_EVENT_LIMIT)
        limit = UNKEPT_EVENT_LIMIT;
    struct stored_block *place = stored;
    if (place && stored_bytes + BLOCK_EXTENT_SIZE > limit) {
        DL_DELETE(stored, place);
        trace_header->events_dropped += BLOCK_EXTENT_SIZE;
    } else {
        place = malloc(sizeof *place);
        if (!place || !reserve(BLOCK_EXTENT_SIZE)) {
            give_up(ENOMEM);
            free(place);
            return NULL;
        }
        place->offset = file_size - BLOCK_EXTENT_SIZE;
        stored_bytes += BLOCK_EXTENT_SIZE;
    }
    DL_APPEND(stored, place);
    return place;
}

/* One write is much cheaper than a page fault for each page of a growing mapping. */
void file_store_block(const struct extent *thread_extent) {
    static const struct extent header = {.kind = EXTENT_EVENTS, .size = BLOCK_EXTENT_SIZE};
    struct iovec parts[] = {{(void *)&header, sizeof header},
                            {(void *)(thread_extent + 1), BLOCK_EXTENT_SIZE - sizeof header}};
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&file_lock);
    struct stored_block *place = is_writable() ? next_block_place() : NULL;
    errno = ENOSPC; /* what a short write means */
    if (place && pwritev(fd, parts, 2, place->offset) != BLOCK_EXTENT_SIZE)
        give_up(errno);
    trace_header->size = (uint64_t)file_size;
    file_calibrate();
    pthread_mutex_unlock(&file_lock);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

static void make_folders(char *folder) {
    for (char *slash = folder; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(folder, 0777);
        *slash = '/';
    }
    mkdir(folder, 0777);
}

/* A pid comes round again after exec or in a container, and no trace is ever overwritten. */
static int create_kept_file(void) {
    make_folders(options.output);
    for (int attempt = 0;; attempt++) {
        snprintf(path, sizeof path, attempt ? "%s/%d-%d" TRACE_SUFFIX : "%s/%d" TRACE_SUFFIX,
                 options.output, (int)getpid(), attempt);
        int created = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (created >= 0 || errno != EEXIST)
            return created;
    }
}

static void open_file(void) {
    int opened = *options.output ? create_kept_file() : -1;
    if (*options.output && opened < 0)
        notice("cannot keep a trace in %s (%s); the report will go to standard error",
               options.output, strerror(errno));
    if (opened < 0) {
        *path = '\0';
        opened = memfd_create("functrace-trace", MFD_CLOEXEC);
    }
    /* With a standard stream closed, the program's output would otherwise land in the trace. */
    fd = opened < 0 ? -1 : fcntl(opened, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (fd < 0)
        give_up(errno);
    if (opened >= 0)
        close(opened);
    if (fd < 0)
        return;
    fstat(fd, &identity);
    /* Readers take this lock as the sign that the process still runs. */
    fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK});
}

void file_start(void) {
    if (!options.settings.recording)
        return;
    start_nanoseconds = nanoseconds();
    uint64_t start_ticks = clock_ticks();
    open_file();
    struct trace_header *header = map_pages(TRACE_PAGE);
    if (header) {
        header->flags = trace_header->flags;
        trace_header = header;
    }
    trace_header->version = TRACE_VERSION;
    trace_header->pid = (uint32_t)getpid();
    trace_header->level = options.level;
    trace_header->checks = options.checks;
    trace_header->run = options.run;
    trace_header->rank = process_rank();
    gethostname(trace_header->host, sizeof trace_header->host - 1);
    trace_header->start_seconds = time(NULL);
    trace_header->start_ticks = start_ticks;
    snprintf(trace_header->command, sizeof trace_header->command, "%s",
             program_invocation_short_name);
    file_calibrate();
    memcpy(trace_header->magic, TRACE_MAGIC, sizeof trace_header->magic);
}

/* The copy is made before the fork, because afterwards the parent goes on writing. */
void file_before_fork(void) {
    struct mapping *mapping;
    DL_FOREACH (mappings, mapping) {
        mapping->fork_copy = map_private(mapping->size);
        if (mapping->fork_copy)
            memcpy(mapping->fork_copy, mapping->address, mapping->size);
    }
}

void file_after_fork_in_parent(void) {
    struct mapping *mapping;
    DL_FOREACH (mappings, mapping)
        if (mapping->fork_copy)
            munmap(mapping->fork_copy, mapping->size);
}

bool file_after_fork_in_child(void) {
    if (fd < 0)
        return true;
    /* First leave the parent's file, so that no failure below can write to it. */
    struct mapping *mapping;
    DL_FOREACH (mappings, mapping)
        if (!mapping->fork_copy ||
            mremap(mapping->fork_copy, mapping->size, mapping->size, MREMAP_MAYMOVE | MREMAP_FIXED,
                   mapping->address) == MAP_FAILED)
            return false;
    if (file_descriptor() >= 0)
        close(fd);
    struct stored_block *place, *next;
    DL_FOREACH_SAFE (stored, place, next)
        free(place);
    stored = NULL;
    stored_bytes = 0;
    file_size = 0;
    trace_header->pid = (uint32_t)getpid();
    trace_header->flags |= TRACE_FORKED;
    trace_header->events_dropped = 0;
    open_file();
    DL_FOREACH (mappings, mapping) {
        off_t offset = file_size;
        if (!is_writable() || !reserve(mapping->size))
            break;
        if (pwrite(fd, mapping->address, mapping->size, offset) != (ssize_t)mapping->size) {
            give_up(ENOSPC);
            break;
        }
        if (mmap(mapping->address, mapping->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                 fd, offset) == MAP_FAILED)
            return false;
    }
    trace_header->size = (uint64_t)file_size;
    return true;
}
