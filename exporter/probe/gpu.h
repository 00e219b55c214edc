/* Gives what the GPUs did to the cgroups whose processes are on them. */
#pragma once

#include "exporter/probe/gpu_sampler.h"
#include "exporter/probe/probe.h"

enum { GPU_KNOWN_PROCESSES = 256 };

/* Starts as {0}. */
struct gpu_reader {
    struct gpu_sampler *sampler;
    struct gpu_user {
        uint32_t pid;
        uint64_t cgroup; /* 0 if it is not watched */
        uint64_t seen_ns;
        char uuid[NV_TEXT_SIZE];
    } * users; /* GPU_KNOWN_PROCESSES of them, or NULL */
};

/* `offcpu` is the probe that knows each thread's cgroup. */
void gpu_read(struct gpu_reader *reader, const struct probe *offcpu);
void gpu_reader_done(struct gpu_reader *reader);
