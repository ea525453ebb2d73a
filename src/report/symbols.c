#include "report/symbols.h"

#include "report/debug_info.h"
#include "report/phrase.h"

#include <inttypes.h>
#include <string.h>
#include <uthash.h>

struct known_module {
    struct module_entry *entry; /* the key */
    struct debug_info *info;    /* NULL if it is of no use */
    const char *problem;
    json_t *frames; /* lists of frames, by address */
    UT_hash_handle hh;
};

struct symbols {
    struct known_module *modules;
};

struct symbols *symbols_open(void) {
    /* Or libdw would ask a server about each of the user's programs, and wait for it. */
    unsetenv("DEBUGINFOD_URLS");
    return checked(calloc(1, sizeof(struct symbols)));
}

void symbols_close(struct symbols *symbols) {
    struct known_module *module = symbols->modules;
    HASH_CLEAR(hh, symbols->modules);
    for (struct known_module *next; module; module = next) {
        next = module->hh.next;
        debug_info_close(module->info);
        json_decref(module->frames);
        free(module->entry);
        free(module);
    }
    free(symbols);
}

static struct known_module *know_module(struct symbols *symbols, const struct trace *trace,
                                        const struct module_entry *entry) {
    size_t size = trace_entry_size(entry);
    struct known_module *module;
    HASH_FIND(hh, symbols->modules, entry, size, module);
    if (module)
        return module;
    module = checked(calloc(1, sizeof *module));
    module->entry = memcpy(checked(malloc(size)), entry, size);
    module->info = debug_info_open(entry, trace->header.start_seconds, &module->problem);
    module->frames = json_object();
    HASH_ADD_KEYPTR(hh, symbols->modules, module->entry, size, module);
    return module;
}

static json_t *frames_at(struct known_module *module, uint64_t address, bool with_lines) {
    char key[32];
    snprintf(key, sizeof key, "%d:%" PRIx64, with_lines, address);
    json_t *frames = json_object_get(module->frames, key);
    if (frames)
        return frames;
    json_object_set_new(module->frames, key, frames = json_array());
    if (module->info)
        debug_info_frames(module->info, address, with_lines, frames);
    else
        json_array_append_new(frames, json_object());
    /* Where there is no line, the address is all that tells two calls apart. */
    json_t *frame = json_array_get(frames, 0);
    if (!json_object_get(frame, "line")) {
        set_field(frame, "module", json_text(module->entry->path));
        set_field(frame, "offset", json_count(address));
    }
    return frames;
}

static bool is_libc(const struct module_entry *module) {
    return strncmp(basename(module->path), "libc.so", strlen("libc.so")) == 0;
}

json_t *symbols_stack(struct symbols *symbols, const struct trace *trace, uint64_t stack,
                      bool faulted) {
    const uint64_t *frames = trace_entry(trace, stack, ENTRY_STACK);
    size_t count = frames ? trace_entry_size(frames) / sizeof *frames : 0;
    json_t *result = json_array();
    for (size_t i = 0; i < count; i++) {
        const struct module_entry *entry =
            trace_entry(trace, frame_module(frames[i]), ENTRY_MODULE);
        faulted &= entry && (entry->hidden || is_libc(entry));
        if (!entry)
            json_array_append_new(result, json_object());
        else if (!entry->hidden || faulted)
            json_array_extend(result, frames_at(know_module(symbols, trace, entry),
                                                frame_offset(frames[i]), !is_libc(entry)));
    }
    return result;
}

void symbols_add_notes(const struct symbols *symbols, json_t *notes) {
    for (const struct known_module *module = symbols->modules; module; module = module->hh.next) {
        if (module->info)
            continue;
        struct phrase note;
        FILE *out = phrase_begin(&note);
        fputs("no symbols for ", out);
        describe_text(out, module->entry->path);
        fprintf(out, ": %s", module->problem);
        json_array_append_new(notes, phrase_end(&note));
    }
}
