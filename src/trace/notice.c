#include "trace/notice.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

FILE *notice_begin(struct notice *notice) {
    notice->saved_errno = errno;
    notice->out = open_memstream(&notice->text, &notice->size);
    return notice->out;
}

void notice_end(struct notice *notice, int fd) {
    if (fclose(notice->out) == 0)
        dprintf(fd, "%s", notice->text);
    free(notice->text);
    errno = notice->saved_errno;
}

void notice(const char *format, ...) {
    int saved_errno = errno;
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "functrace: %s\n", line);
    errno = saved_errno;
}
