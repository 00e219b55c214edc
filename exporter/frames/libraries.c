#include "exporter/frames/libraries.h"

#include "exporter/base/text.h"

enum { PLUMBING = -1, NO_FILE = -2 };

/* By prefix, since wheels rename what they bundle: libgomp-e985bcbb.so.1. */
static const struct {
    const char *prefix;
    int kind;
} kinds[] = {
    {"libc.so", PLUMBING},
    {"libc-", PLUMBING},
    {"libpthread", PLUMBING},
    {"librt", PLUMBING},
    {"ld-", PLUMBING},
    {"libstdc++", PLUMBING},
    {"libcuda", LIBRARY_GPU},
    {"libnccl", LIBRARY_GPU},
    {"libamdhip", LIBRARY_GPU},
    {"libhsa-runtime", LIBRARY_GPU},
    {"librccl", LIBRARY_GPU},
    {"libgomp", LIBRARY_SPIN},
    {"libomp", LIBRARY_SPIN},
    {"libiomp", LIBRARY_SPIN},
    {"libtbb.", LIBRARY_SPIN},
    {"libtbb-", LIBRARY_SPIN},
    {"libmpi", LIBRARY_COLLECTIVE},
    {"libopen-pal", LIBRARY_COLLECTIVE},
    {"libgloo", LIBRARY_COLLECTIVE},
};

struct mapping {
    uint64_t start, end;
    int kind;
    char name[sizeof(((struct sighting *)0)->library)];
};

struct address_space {
    uint64_t key;
    size_t added;
    struct mapping mappings[LIBRARIES_PER_SPACE];
    UT_hash_handle hh;
};

static int kind_of(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (text_starts_with(name, kinds[i].prefix))
            return kinds[i].kind;
    return name[0] ? LIBRARY_OTHER : NO_FILE;
}

static struct address_space *find_space(const struct libraries *libraries, uint64_t key)
{
    struct address_space *space = NULL;

    HASH_FIND(hh, libraries->spaces, &key, sizeof(key), space);
    return space;
}

static struct address_space *add_space(struct libraries *libraries, uint64_t key)
{
    struct address_space *space =
        HASH_COUNT(libraries->spaces) < LIBRARIES_MAX_SPACES ? calloc(1, sizeof(*space)) : NULL;

    if (!space)
        return NULL;
    space->key = key;
    HASH_ADD(hh, libraries->spaces, key, sizeof(key), space);
    if (space->hh.tbl)
        return space;
    free(space);
    return NULL;
}

bool libraries_add(struct libraries *libraries, const struct mapping_sample *sample)
{
    struct address_space *space =
        find_space(libraries, sample->space) ?: add_space(libraries, sample->space);

    if (!space)
        return false;
    for (struct mapping *old = space->mappings; old < space->mappings + LIBRARIES_PER_SPACE; old++)
        if (old->start < sample->end && sample->start < old->end)
            *old = (struct mapping){0};
    struct mapping *mapping = &space->mappings[space->added++ % LIBRARIES_PER_SPACE];
    *mapping = (struct mapping){sample->start, .end = sample->end};
    text_clean(mapping->name, sizeof(mapping->name), sample->name, sizeof(sample->name));
    mapping->kind = kind_of(mapping->name);
    return true;
}

static const struct mapping *mapping_at(const struct address_space *space, uint64_t address)
{
    for (size_t i = 0; i < LIBRARIES_PER_SPACE; i++)
        if (address >= space->mappings[i].start && address < space->mappings[i].end)
            return &space->mappings[i];
    return NULL;
}

void libraries_name(const struct libraries *libraries, uint64_t key,
                    const __u64 native[NATIVE_FRAMES], struct sighting *sighting)
{
    const struct address_space *space = find_space(libraries, key);
    const struct mapping *mapping = space ? mapping_at(space, native[0]) : NULL;
    /* Only the C library calls the vDSO, so what comes before that is stale. */
    bool in_vdso = mapping && mapping->kind == NO_FILE;

    for (int i = 0; space && i < NATIVE_FRAMES && (mapping = mapping_at(space, native[i])); i++) {
        in_vdso &= mapping->kind != PLUMBING;
        if (in_vdso || mapping->kind < 0)
            continue;
        sighting->library_kind = mapping->kind;
        memcpy(sighting->library, mapping->name, sizeof(sighting->library));
        return;
    }
}

void libraries_forget(struct libraries *libraries)
{
    struct address_space *space = libraries->spaces;

    HASH_CLEAR(hh, libraries->spaces);
    while (space)
        free(TAKE_OR(space, space->hh.next));
}
