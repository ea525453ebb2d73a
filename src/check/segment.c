#include "check/segment.h"

#include "check/peers.h"

#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { ADVICE_COLLAPSE = 25 /* Linux 6.1; older headers lack it */ };

static char *reserve_aligned(size_t size) {
    char *room = mmap(NULL, size + CHUNK_BYTES, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return NULL;
    size_t before = round_up((uintptr_t)room, CHUNK_BYTES) - (uintptr_t)room;
    if (before)
        munmap(room, before);
    munmap(room + before + size, CHUNK_BYTES - before);
    return room + before;
}

/* A memfd takes any size, and would fail only once it had used up the machine's memory. So ask
 * whether the kernel would grant as much to malloc. */
static bool can_have(size_t size) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        return false; /* ftruncate would raise SIGXFSZ */
    void *trial = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return trial != MAP_FAILED && munmap(trial, size) == 0;
}

char *segment_map(size_t size) {
    int fd = can_have(size) ? memfd_create("functrace-arrays", MFD_CLOEXEC) : -1;
    if (fd < 0)
        return NULL;
    char *base = ftruncate(fd, (off_t)size) == 0 ? reserve_aligned(segment_span(size)) : NULL;
    base = base ? base + CHUNK_BYTES : NULL;
    for (size_t i = 0; base && i < MAPPINGS; i++) {
        int protection = i ? PROT_READ : PROT_READ | PROT_WRITE;
        if (mmap(base + i * mapping_stride(size), size, protection, MAP_SHARED | MAP_FIXED, fd,
                 0) == MAP_FAILED) {
            segment_unmap(base, size);
            base = NULL;
        }
    }
    close(fd);
    return base;
}

void segment_unmap(char *base, size_t size) {
    munmap(base - CHUNK_BYTES, segment_span(size));
}

/* A memfd gets huge pages only on request, and only where a page is present already. Without
 * them, first touch is ten times slower and each alias faults page by page. */
UNSEEN_BY_SANITIZERS void segment_commit(char *at, size_t bytes, size_t size) {
    peers_look_away();
    for (size_t offset = 0; offset < bytes; offset += CHUNK_BYTES)
        *(volatile char *)(at + offset) = 0;
    peers_look_back();
    if (madvise(at, bytes, ADVICE_COLLAPSE) == 0)
        madvise(at + mapping_stride(size), bytes, ADVICE_COLLAPSE);
}

void segment_decommit(char *at, size_t bytes) {
    madvise(at, bytes, MADV_REMOVE);
}

bool segment_move(char *from, char *to, size_t size) {
    peers_forbid_alike(from, to, size, mapping_stride(size));
    for (size_t at = 0; at < MAPPINGS * mapping_stride(size); at += mapping_stride(size))
        if (mremap(from + at, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to + at) == MAP_FAILED)
            return false;
    for (size_t at = 0; at <= MAPPINGS * mapping_stride(size); at += mapping_stride(size))
        munmap(from + at - CHUNK_BYTES, CHUNK_BYTES);
    return true;
}
