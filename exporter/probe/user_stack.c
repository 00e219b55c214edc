#include "exporter/probe/user_stack.h"

#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/clock.h"

#define PATIENCE_NS (500 * NS_PER_MS)

enum { FRAME_NAME_SIZE = 96, MAX_SYMBOL_TABLE_SIZE = 16 << 20, MAX_SECTIONS = 256, MAX_JOBS = 64 };

struct naming {
    int pid;
    struct user_stack stack;
    char names[USER_FRAMES][FRAME_NAME_SIZE];
};

struct job {
    struct probe_event event;
    uint64_t cgroup, deadline_ns;
    struct naming naming;
};

/* Static, since a thread that hangs may outlive the probe. The counts only grow. */
static struct {
    pthread_mutex_t lock;
    struct job jobs[MAX_JOBS];
    uint64_t collected, named, submitted;
    bool has_thread;
} queue;

struct mapping {
    uint64_t start, end, offset;
    char path[PATH_MAX];
};

DEFINE_AUTO(Elf *, elf_end)

/* The workload chose the path, so its symlinks resolve inside its own root. */
static int open_in_root(int pid, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    struct stat status;
    char name[64];

    snprintf(name, sizeof(name), "/proc/%d/root", pid);
    AUTO(close) int root = open(name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO(close) int found = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
    if (found < 0 || fstat(found, &status) < 0 || !S_ISREG(status.st_mode))
        return -1;
    snprintf(name, sizeof(name), "/proc/self/fd/%d", found);
    return open(name, O_RDONLY | O_CLOEXEC);
}

static uint64_t address_of_offset(Elf *elf, uint64_t offset)
{
    GElf_Phdr segment;

    for (int i = 0; i < MAX_SECTIONS && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz)
            return segment.p_vaddr + offset - segment.p_offset;
    return 0;
}

static const char *function_in_table(Elf *elf, Elf_Scn *section, uint64_t address)
{
    GElf_Shdr table, strings;
    GElf_Sym symbol;

    if (!gelf_getshdr(section, &table) ||
        (table.sh_type != SHT_SYMTAB && table.sh_type != SHT_DYNSYM) ||
        !gelf_getshdr(elf_getscn(elf, table.sh_link), &strings) ||
        table.sh_size > MAX_SYMBOL_TABLE_SIZE || strings.sh_size > MAX_SYMBOL_TABLE_SIZE ||
        strings.sh_flags & SHF_COMPRESSED)
        return NULL;
    Elf_Data *data = elf_getdata(section, NULL);
    for (int i = 0; gelf_getsym(data, i, &symbol); i++)
        if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && address - symbol.st_value < symbol.st_size)
            return elf_strptr(elf, table.sh_link, symbol.st_name);
    return NULL;
}

static const char *function_at(Elf *elf, uint64_t offset)
{
    uint64_t address = address_of_offset(elf, offset);
    const char *name = NULL;
    int tables = 0;

    for (size_t i = 1; address && !name && i < MAX_SECTIONS && tables < 2; i++) {
        GElf_Shdr header;
        Elf_Scn *section = elf_getscn(elf, i);
        if (!gelf_getshdr(section, &header))
            break;
        tables += header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM;
        name = function_in_table(elf, section, address);
    }
    return name;
}

static void name_frames_in(struct naming *naming, const struct mapping *mapping)
{
    AUTO(close) int fd = -1;
    AUTO(elf_end) Elf *elf = NULL;

    for (int i = 0; i < USER_FRAMES; i++) {
        uint64_t address = naming->stack.frames[i] - 1; /* inside the call that it follows */
        if (address < mapping->start || address >= mapping->end)
            continue;
        if (fd < 0 && (fd = open_in_root(naming->pid, mapping->path)) >= 0)
            elf = elf_begin(fd, ELF_C_READ, NULL);
        uint64_t offset = address - mapping->start + mapping->offset;
        const char *function = elf ? function_at(elf, offset) : NULL;
        if (function)
            snprintf(naming->names[i], FRAME_NAME_SIZE, "%s", function);
        else
            snprintf(naming->names[i], FRAME_NAME_SIZE, "%.64s+0x%" PRIx64, basename(mapping->path),
                     offset);
    }
}

static void name_frames(struct naming *naming)
{
    struct mapping mapping;
    char line[PATH_MAX + 128], permissions[5];

    elf_version(EV_CURRENT);
    snprintf(line, sizeof(line), "/proc/%d/maps", naming->pid);
    AUTO(fclose) FILE *maps = fopen(line, "re");
    while (maps && fgets(line, sizeof(line), maps))
        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %4095[^\n]",
                   &mapping.start, &mapping.end, permissions, &mapping.offset, mapping.path) == 5 &&
            permissions[2] == 'x' && mapping.path[0] == '/')
            name_frames_in(naming, &mapping);
}

static void *name_all(void *unused)
{
    pthread_detach(pthread_self());
    pthread_mutex_lock(&queue.lock);
    while ((queue.named = MAX(queue.named, queue.collected)) < queue.submitted) {
        struct job *job = &queue.jobs[queue.named % MAX_JOBS];
        struct naming naming = job->naming;

        pthread_mutex_unlock(&queue.lock);
        name_frames(&naming);
        pthread_mutex_lock(&queue.lock);
        if (queue.named++ >= queue.collected)
            job->naming = naming;
    }
    queue.has_thread = false;
    pthread_mutex_unlock(&queue.lock);
    return unused;
}

bool user_stack_submit(const struct probe_event *event, const struct wait_event *wait)
{
    pthread_t thread;

    pthread_mutex_lock(&queue.lock);
    bool taken = queue.submitted - queue.collected < MAX_JOBS &&
                 (queue.has_thread || pthread_create(&thread, NULL, name_all, NULL) == 0);
    if (taken)
        queue.jobs[queue.submitted++ % MAX_JOBS] =
            (struct job){*event,
                         wait->header.cgroup,
                         clock_monotonic_ns() + PATIENCE_NS,
                         {(int)wait->pid, .stack = wait->user}};
    queue.has_thread |= taken;
    pthread_mutex_unlock(&queue.lock);
    return taken;
}

bool user_stack_collect(bool wait, struct probe_event *ret_event, uint64_t *ret_cgroup)
{
    const struct job *job = &queue.jobs[queue.collected % MAX_JOBS];
    char text[STACK_TEXT_SIZE] = "";

    if (queue.collected == queue.submitted)
        return false;
    pthread_mutex_lock(&queue.lock);
    while (queue.named <= queue.collected && clock_monotonic_ns() < job->deadline_ns) {
        pthread_mutex_unlock(&queue.lock);
        if (!wait)
            return false;
        usleep(1000);
        pthread_mutex_lock(&queue.lock);
    }
    queue.collected++;
    pthread_mutex_unlock(&queue.lock);
    for (size_t i = 0, used = 0; i < USER_FRAMES && job->naming.names[i][0] && used < sizeof(text);
         i++)
        used += snprintf(text + used, sizeof(text) - used, "%s%s", i ? " < " : "",
                         job->naming.names[i]);
    *ret_event = job->event;
    *ret_cgroup = job->cgroup;
    probe_event_set_string(ret_event, "runprobe.stack.user", text);
    return true;
}
