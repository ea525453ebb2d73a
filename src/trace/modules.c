#include "trace/modules.h"

#include "trace/journal.h"
#include "trace/unwind.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

static const struct module *_Atomic modules;

static bool is_loaded_as(const struct module *module, const struct dl_find_object *object) {
    return module->start == (uintptr_t)object->dlfo_map_start &&
           module->end == (uintptr_t)object->dlfo_map_end &&
           (module->permanent || memcmp(module->mark_address, &module->mark, 8) == 0);
}

const struct module *module_find_known(uintptr_t address, const struct module *likely) {
    struct dl_find_object object;
    if (_dl_find_object((void *)address, &object) != 0)
        return NULL;
    if (likely && is_loaded_as(likely, &object))
        return likely;
    const struct module *module = modules;
    while (module && !is_loaded_as(module, &object))
        module = module->next;
    return module;
}

struct build_id_search {
    uintptr_t bias;
    const uint8_t *bytes;
    uint32_t size;
};

static int find_build_id(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    struct build_id_search *search = context;
    if (info->dlpi_addr != search->bias)
        return 0;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &info->dlpi_phdr[i];
        if (segment->p_type != PT_NOTE)
            continue;
        const uint8_t *at = (const uint8_t *)(info->dlpi_addr + segment->p_vaddr);
        for (const uint8_t *end = at + segment->p_memsz; at + sizeof(Elf64_Nhdr) <= end;) {
            const Elf64_Nhdr *note = (const Elf64_Nhdr *)at;
            const uint8_t *name = at + sizeof *note, *bytes = name + ((note->n_namesz + 3) & ~3U);
            if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof ELF_NOTE_GNU &&
                memcmp(name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0) {
                search->bytes = bytes;
                search->size = note->n_descsz < MAX_BUILD_ID ? note->n_descsz : MAX_BUILD_ID;
                return 1;
            }
            at = bytes + ((note->n_descsz + 3) & ~3U);
        }
    }
    return 1;
}

static uint32_t intern_module(const char *name, bool hidden, const struct build_id_search *id) {
    static union {
        struct module_entry entry;
        char room[sizeof(struct module_entry) + PATH_MAX];
    } scratch;
    struct module_entry *entry = &scratch.entry;
    *entry = (struct module_entry){.hidden = hidden, .build_id_size = id->size};
    if (id->size)
        memcpy(entry->build_id, id->bytes, id->size);
    if (!realpath(*name ? name : "/proc/self/exe", entry->path))
        snprintf(entry->path, PATH_MAX, "%s", name);
    return journal_intern(ENTRY_MODULE, entry, sizeof *entry + strlen(entry->path) + 1);
}

const struct module *module_find(uintptr_t address, bool hidden) {
    const struct module *known = module_find_known(address, NULL);
    struct dl_find_object object;
    if (known || _dl_find_object((void *)address, &object) != 0)
        return known;
    struct module *module = malloc(sizeof *module);
    if (!module)
        return NULL;
    const struct link_map *map = object.dlfo_link_map;
    struct build_id_search id = {.bias = map->l_addr};
    dl_iterate_phdr(find_build_id, &id);

    uintptr_t start = (uintptr_t)object.dlfo_map_start, end = (uintptr_t)object.dlfo_map_end;
    bool is_libc = (uintptr_t)gnu_get_libc_version() - start < end - start;
    bool id_in_first_page = id.size >= 8 && (uintptr_t)id.bytes - start <= TRACE_PAGE - 8;
    *module = (struct module){
        .start = start,
        .end = end,
        .bias = map->l_addr,
        /* Without a build id, where the section headers lie stands in: it follows the size. */
        .mark_address = id_in_first_page ? (const void *)id.bytes
                                         : (const void *)(start + offsetof(Elf64_Ehdr, e_shoff)),
        .number = intern_module(map->l_name, hidden, &id),
        .permanent = hidden || is_libc || !*map->l_name,
        .next = modules,
    };
    if (!module->permanent)
        memcpy(&module->mark, module->mark_address, sizeof module->mark);
    modules = module;
    unwind_forget();
    return module;
}
