/*
 * disk_io PATH read|write|flush|dirty COUNT [BYTES [DEPTH [STRIDE]]]
 *
 * Direct I/O in batches of DEPTH, each STRIDE bytes after the last; a negative stride goes
 * backwards. `dirty` writes to the page cache only. Prints the summed latency and the failures.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MAX_DEPTH = 128 };

struct job {
    int fd, opcode;
    long count, bytes, depth, stride, span, failures;
    char *buffer;
    aio_context_t context;
    double latency_s;
};

static double now_s(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void run_batch(struct job *job, long first)
{
    struct iocb requests[MAX_DEPTH], *pointers[MAX_DEPTH];
    struct io_event done[MAX_DEPTH];

    for (long i = 0; i < job->depth; i++) {
        long index = job->stride < 0 ? job->count - 1 - first - i : first + i;
        requests[i] = (struct iocb){.aio_fildes = job->fd,
                                    .aio_lio_opcode = job->opcode,
                                    .aio_buf = (uintptr_t)job->buffer,
                                    .aio_nbytes = job->bytes,
                                    .aio_offset = index * labs(job->stride) % job->span};
        pointers[i] = &requests[i];
    }
    double start = now_s();
    if (syscall(SYS_io_submit, job->context, job->depth, pointers) != job->depth)
        err(1, "io_submit");
    for (long left = job->depth, got; left > 0; left -= got) {
        if ((got = syscall(SYS_io_getevents, job->context, 1, left, done, NULL)) < 0)
            err(1, "io_getevents");
        job->latency_s += (double)got * (now_s() - start);
        for (long i = 0; i < got; i++)
            job->failures += done[i].res != job->bytes;
    }
}

static void run_direct(struct job *job)
{
    if (job->depth > MAX_DEPTH || job->count % job->depth)
        errx(2, "DEPTH must divide COUNT, and be at most %d", MAX_DEPTH);
    if (syscall(SYS_io_setup, job->depth, &job->context) < 0)
        err(1, "io_setup");
    job->span = lseek(job->fd, 0, SEEK_END);
    for (long first = 0; first < job->count; first += job->depth)
        run_batch(job, first);
}

static void run_plain(struct job *job, int flush)
{
    double start = now_s();

    for (long i = 0; i < job->count; i++)
        job->failures += flush ? fsync(job->fd) != 0 : write(job->fd, job->buffer, job->bytes) < 0;
    job->latency_s = now_s() - start;
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "usage: disk_io PATH read|write|flush|dirty COUNT [BYTES [DEPTH [STRIDE]]]");
    int reads = !strcmp(argv[2], "read"), dirty = !strcmp(argv[2], "dirty");
    struct job job = {.opcode = reads ? IOCB_CMD_PREAD : IOCB_CMD_PWRITE, .count = atol(argv[3])};

    job.bytes = argc > 4 ? atol(argv[4]) : 4096;
    job.depth = argc > 5 ? atol(argv[5]) : 1;
    job.stride = argc > 6 ? atol(argv[6]) : 2 * job.bytes;
    job.fd = open(argv[1], (reads ? O_RDONLY : O_WRONLY) | (dirty ? O_CREAT : O_DIRECT), 0644);
    job.buffer = mmap(NULL, job.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (job.fd < 0 || job.buffer == MAP_FAILED)
        err(1, "%s", argv[1]);
    if (dirty || !strcmp(argv[2], "flush"))
        run_plain(&job, !dirty);
    else
        run_direct(&job);
    printf("{\"latency_s\": %f, \"failures\": %ld}\n", job.latency_s, job.failures);
    return 0;
}
