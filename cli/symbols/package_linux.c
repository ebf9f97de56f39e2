#include "cli/symbols/package.h"

#include <dirent.h>
#include <gelf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/symbols/files.h"
#include "common/text.h"
#include "protocol/json.h"

#define DPKG_LISTS "/var/lib/dpkg/info"
/* The note of systemd's "Package Metadata for Core Files", whose text is a JSON object. */
#define NOTE_OWNER "FDO"
#define NOTE_TYPE 0xcafe1a7e

static bool describe_note(const char *text, size_t size, struct buffer *out)
{
    json_t *note = json_loadb(text, strnlen(text, size), 0, NULL);
    const char *name = json_get_text(note, "name");
    const char *version = json_get_text(note, "version");
    bool is_named = name[0] != '\0';
    if (is_named) {
        buffer_printf(out, "the package %.80s%s%.80s", name, version[0] != '\0' ? " " : "",
                      version);
    }
    json_decref(note);
    return is_named;
}

static bool find_among_notes(Elf_Data *notes, struct buffer *out)
{
    GElf_Nhdr note;
    size_t owner = 0;
    size_t text = 0;
    for (size_t at = 0;
         notes != NULL && (at = gelf_getnote(notes, at, &note, &owner, &text)) > 0;) {
        const char *bytes = notes->d_buf;
        if (note.n_type == NOTE_TYPE && note.n_namesz == sizeof NOTE_OWNER &&
            memcmp(bytes + owner, NOTE_OWNER, sizeof NOTE_OWNER) == 0) {
            return describe_note(bytes + text, note.n_descsz, out);
        }
    }
    return false;
}

static bool find_by_note(pid_t pid, const struct heap_module *module, struct buffer *out)
{
    int fd = files_open_loadable(pid, module);
    if (fd < 0) {
        return false;
    }
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    bool found = false;
    for (Elf_Scn *section = NULL; !found && (section = elf_nextscn(elf, section)) != NULL;) {
        GElf_Shdr header;
        found = gelf_getshdr(section, &header) != NULL && header.sh_type == SHT_NOTE &&
                header.sh_size <= 64 * KIB && find_among_notes(elf_getdata(section, NULL), out);
    }
    elf_end(elf);
    close(fd);
    return found;
}

/* The module may be a container's or another machine's, of which our dpkg knows nothing. */
static bool is_installed_here(const struct heap_module *module)
{
    struct stat opened;
    struct stat installed;
    int fd = files_open_loadable(0, module);
    if (fd < 0) {
        return false;
    }
    bool same = fstat(fd, &opened) == 0 && stat(module->path, &installed) == 0 &&
                opened.st_dev == installed.st_dev && opened.st_ino == installed.st_ino;
    close(fd);
    return same;
}

/* Where /bin and /lib are links into /usr, a list may have either name. */
static const char *without_usr(const char *path)
{
    return text_starts_with(path, "/usr/") ? path + strlen("/usr") : path;
}

static bool is_listed(const char *list, const char *path)
{
    char name[PATH_MAX];
    snprintf(name, sizeof name, DPKG_LISTS "/%s", list);
    FILE *file = fopen(name, "re");
    if (file == NULL) {
        return false;
    }
    bool found = false;
    while (!found && fgets(name, sizeof name, file) != NULL) {
        name[strcspn(name, "\n")] = '\0';
        found = strcmp(without_usr(name), without_usr(path)) == 0;
    }
    fclose(file);
    return found;
}

static bool find_by_dpkg(const struct heap_module *module, struct buffer *out)
{
    const char *path = without_usr(module->path);
    bool may_be_packaged = path != module->path || text_starts_with(path, "/lib") ||
                           text_starts_with(path, "/bin/") || text_starts_with(path, "/sbin/") ||
                           text_starts_with(path, "/opt/");
    DIR *lists = may_be_packaged && is_installed_here(module) ? opendir(DPKG_LISTS) : NULL;
    if (lists == NULL) {
        return false;
    }
    const struct dirent *entry = readdir(lists);
    while (entry != NULL &&
           !(text_ends_with(entry->d_name, ".list") && is_listed(entry->d_name, module->path))) {
        entry = readdir(lists);
    }
    if (entry != NULL) {
        const char *name = entry->d_name;
        const char *architecture = strchr(name, ':');
        int size = (int)((architecture != NULL ? architecture : strrchr(name, '.')) - name);
        buffer_printf(out, "the package %.*s (usually %.*s-dbgsym)", size, name, size, name);
    }
    bool found = entry != NULL;
    closedir(lists);
    return found;
}

/* dpkg comes first, since Debian's notes name the source package, which one cannot install. */
bool package_find(pid_t pid, const struct heap_module *module, struct buffer *out)
{
    return find_by_dpkg(module, out) || find_by_note(pid, module, out);
}
