/* One BPF object's life: open, size, load, attach, and read its ring. Nothing is pinned. */
#pragma once

#include <bpf/libbpf.h>

#include "bpf/shared.h"
#include "exporter/base/error.h"

enum { LOADER_MAX_LINKS = 12 };

/* Starts as {0}. */
struct loader {
    void *skeleton; /* the generated struct */
    struct bpf_object_skeleton *generic;
    struct probe_config *config;
    const __u64 *losses, *parties_added;
    int root_fd;
    struct bpf_link *links[LOADER_MAX_LINKS];
    size_t link_count;
    struct ring_buffer *ring;
};

/* Opens the object of bpf/NAME.bpf.c, and yields its skeleton or NULL. */
#define LOADER_OPEN(target, name)                                                                  \
    ({                                                                                             \
        struct name##_bpf *opened = name##_bpf__open();                                            \
        if (opened)                                                                                \
            *(target) = (struct loader){opened,                                                    \
                                        opened->skeleton,                                          \
                                        (void *)&opened->rodata->config,                           \
                                        opened->bss->losses,                                       \
                                        &opened->bss->parties_added,                               \
                                        .root_fd = -1};                                            \
        opened;                                                                                    \
    })

/* libbpf's messages, the verifier's log among them, are shown only at the debug level. */
void loader_route_libbpf_log(void);

void loader_size_map(struct loader *loader, const char *name, uint32_t entries);
struct bpf_map *loader_map(const struct loader *loader, const char *name);
/* Loads the object, to watch the cgroups at and under `root`. */
int loader_load(struct loader *loader, const char *root, ring_buffer_sample_fn on_record,
                void *context, struct error *error);
/* Another ring, which is read with the first. */
int loader_add_ring(struct loader *loader, const char *name, ring_buffer_sample_fn on_record,
                    void *context);
/* In the order of the source, leaving out the programs that are not set to attach. */
int loader_attach_all(struct loader *loader, struct error *error);
int loader_attach(struct loader *loader, const struct bpf_program *program, struct error *error);
void loader_detach(struct loader *loader);
/* Runs a raw_tp program once, and returns its result. */
int loader_run(const struct bpf_program *program, uint64_t argument);
/* Times that the kernel did not run a program because it was already running on that CPU. */
uint64_t loader_missed_runs(const struct loader *loader);
uint64_t loader_kernel_memory(const struct loader *loader, unsigned cpus);
void loader_done(struct loader *loader);
