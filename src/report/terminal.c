#include "report/terminal.h"

#include "report/phrase.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FRAMES_SHOWN = 6, NAME_WIDTH = 32, QUOTE_WIDTH = 160 };

void terminal_open(struct terminal *terminal, FILE *out, bool everything) {
    const char *no_colour = getenv("NO_COLOR"), *kind = getenv("TERM");
    if (isatty(fileno(out)) && !(no_colour && *no_colour) && !(kind && strcmp(kind, "dumb") == 0))
        *terminal = (struct terminal){out,         everything,  "\33[1m",  "\33[2m", "\33[1;31m",
                                      "\33[1;32m", "\33[1;33m", "\33[36m", "\33[0m", NULL};
    else
        *terminal = (struct terminal){out, everything, "", "", "", "", "", "", "", NULL};
    terminal->here = realpath(".", NULL);
}

void terminal_close(struct terminal *terminal) {
    free(terminal->here);
}

static void print_grouped(FILE *out, uint64_t count) {
    if (count >= 1000)
        print_grouped(out, count / 1000);
    fprintf(out, count >= 1000 ? ",%03" PRIu64 : "%" PRIu64, count % 1000);
}

void print_count(FILE *out, uint64_t count, const char *noun) {
    print_grouped(out, count);
    fprintf(out, " %s%s", noun, count == 1 ? "" : noun[strlen(noun) - 1] == 's' ? "es" : "s");
}

void print_type(FILE *out, const json_t *object) {
    if (text_at(object, "dtype")) {
        fprintf(out, " %s[", text_at(object, "dtype"));
        size_t axis;
        json_t *size;
        json_array_foreach (json_object_get(object, "shape"), axis, size)
            fprintf(out, "%s%lld", axis ? ", " : "", json_integer_value(size));
        fputc(']', out);
    }
    if (text_at(object, "label")) {
        fputs(" \"", out);
        describe_text(out, text_at(object, "label"));
        fputc('"', out);
    }
}

static const char *function_of(const json_t *frame) {
    return text_at(frame, "function") ? text_at(frame, "function") : "?";
}

void print_frame(const struct terminal *terminal, const json_t *frame, int width) {
    FILE *out = terminal->out;
    const char *file = text_at(frame, "file"), *module = text_at(frame, "module");
    int padding = width - (int)strlen(function_of(frame));
    describe_text(out, function_of(frame));
    fprintf(out, "%*s%s", padding > 0 ? padding + 2 : 2, "", file ? terminal->cyan : terminal->dim);
    if (file) {
        size_t length = terminal->here ? strlen(terminal->here) : 0;
        bool inside = length && strncmp(file, terminal->here, length) == 0 && file[length] == '/';
        describe_text(out, inside ? file + length + 1 : file);
        fprintf(out, ":%" PRIu64, count_at(frame, "line"));
    } else if (module) {
        describe_text(out, basename(module));
        fprintf(out, "+0x%" PRIx64, count_at(frame, "offset"));
    }
    fputs(terminal->plain, out);
}

static bool is_regular_file(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && S_ISREG(about.st_mode);
}

size_t telling_frame(const json_t *frames) {
    size_t index;
    json_t *frame;
    json_array_foreach (frames, index, frame) {
        const char *file = text_at(frame, "file");
        if (file && !strstr(file, "/usr/include/") && !strstr(file, "/usr/lib/") &&
            is_regular_file(file))
            return index;
    }
    return 0;
}

/* The line without its indent and its end, or NULL. The caller frees it. */
static char *read_line(const char *path, uint64_t number) {
    FILE *file = path && is_regular_file(path) ? fopen(path, "re") : NULL;
    if (!file)
        return NULL;
    char *line = NULL;
    size_t capacity = 0;
    while (number && getline(&line, &capacity, file) >= 0)
        number--;
    fclose(file);
    char *result = NULL;
    if (line && !number) {
        char *start = line + (strncmp(line, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0);
        start += strspn(start, " \t");
        size_t length = strcspn(start, "\r\n");
        result = checked(strndup(start, length < QUOTE_WIDTH ? length : QUOTE_WIDTH));
        for (char *tab = result; (tab = strchr(tab, '\t'));)
            *tab = ' ';
    }
    free(line);
    return result;
}

static void quote_line(const struct terminal *terminal, const json_t *frame) {
    char *line = read_line(text_at(frame, "file"), count_at(frame, "line"));
    if (!line)
        return;
    fprintf(terminal->out, "    %s%5" PRIu64 " |%s %s", terminal->dim, count_at(frame, "line"),
            terminal->plain, terminal->bold);
    describe_text(terminal->out, line);
    fprintf(terminal->out, "%s%s%s%s\n", terminal->plain, terminal->dim,
            json_object_get(frame, "edited") ? "  (the file is newer than the build)" : "",
            terminal->plain);
    free(line);
}

static bool is_start_up(const json_t *frame) {
    const char *module = text_at(frame, "module");
    return strcmp(function_of(frame), "_start") == 0 || (module && strstr(module, "/libc.so"));
}

/* How many frames, from the innermost, say something. */
static size_t frames_of_interest(const json_t *frames, const json_t *shown) {
    size_t count = json_array_size(frames), others = json_array_size(shown), common = 0;
    while (common + 1 < count && common < others &&
           json_equal(json_array_get(frames, count - common - 1),
                      json_array_get(shown, others - common - 1)))
        common++;
    count -= common;
    while (count > 1 && is_start_up(json_array_get(frames, count - 1)))
        count--;
    return count;
}

void print_stack(const struct terminal *terminal, const char *title, const json_t *frames,
                 const json_t *shown) {
    FILE *out = terminal->out;
    if (!json_array_size(frames))
        return;
    size_t telling = telling_frame(frames);
    size_t count =
        terminal->everything ? json_array_size(frames) : frames_of_interest(frames, shown);
    count = count > telling ? count : telling + 1;
    size_t end = terminal->everything || count <= telling + FRAMES_SHOWN + 1
                     ? count
                     : telling + FRAMES_SHOWN;
    int width = 0;
    for (size_t i = 0; i < end; i++) {
        int length = (int)strlen(function_of(json_array_get(frames, i)));
        width = length > width && length <= NAME_WIDTH ? length : width;
    }
    fprintf(out, "  %s\n", title);
    for (size_t i = 0; i < end; i++) {
        fputs("    ", out);
        print_frame(terminal, json_array_get(frames, i), width);
        fputc('\n', out);
        if (i == telling)
            quote_line(terminal, json_array_get(frames, i));
    }
    if (end < count)
        fprintf(out, "    %sand %zu more frames%s\n", terminal->dim, count - end, terminal->plain);
}

void print_telling_frame(const struct terminal *terminal, const json_t *frames) {
    print_frame(terminal, json_array_get(frames, telling_frame(frames)), 0);
}

void print_bytes_column(FILE *out, uint64_t bytes, const char *sign) {
    struct phrase text;
    fputs(sign, phrase_begin(&text));
    describe_bytes(text.out, bytes);
    fclose(text.out);
    fprintf(out, "%14s  ", (char *)checked(text.text));
    free(text.text);
}

void print_process_name(FILE *out, const json_t *process) {
    fprintf(out, "pid %" PRIu64, count_at(process, "pid"));
    if (!json_object_get(process, "rank"))
        return;
    fprintf(out, ", rank %" PRIu64 " on ", count_at(process, "rank"));
    describe_text(out, text_at(process, "host"));
}
