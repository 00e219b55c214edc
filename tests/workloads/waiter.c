/*
 * waiter MODE THREADS SECONDS ARGUMENT CGROUP_PROCS_FILE...
 *
 * Waits in one known way, and prints what the kernel's own counters say of its threads. It joins
 * the cgroup only once it is loaded, so that starting a program adds no waits.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    MAX_THREADS = 256,
    FILE_PAGES = 1 << 16,
    STRIDE_PAGES = 67,
    HEAP_SIZE = 1 << 30
};

struct worker {
    pthread_t thread;
    int index, fd;
    long steps;
    char *memory;
    double wall, cpu, queued, switches;
};

static const struct mode *mode;
static const char *argument;
static double seconds;
static int pipes[2][2];

static double now(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void require(int condition, const char *what)
{
    if (!condition) {
        perror(what);
        exit(1);
    }
}

static off_t next_offset(const struct worker *worker)
{
    return worker->steps * STRIDE_PAGES % FILE_PAGES * PAGE;
}

static void spin(struct worker *worker)
{
    (void)worker;
}

static void nap(struct worker *worker)
{
    (void)worker;
    usleep(atoi(argument));
}

static void burst(struct worker *worker)
{
    for (double end = now(CLOCK_THREAD_CPUTIME_ID) + 0.002; now(CLOCK_THREAD_CPUTIME_ID) < end;)
        continue;
    nap(worker);
}

/* Two threads. The first to stop closes its pipe, which stops the other. */
static void ping_pong(struct worker *worker)
{
    char byte = 0;

    if (worker->index == 1 || worker->steps > 0)
        require(read(pipes[worker->index][0], &byte, 1) >= 0, "read");
    require(write(pipes[!worker->index][1], &byte, 1) == 1, "write");
}

/* A parent waits for its vfork child uninterruptibly, and for no disk. */
static void vfork_wait(struct worker *worker)
{
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    pid_t child = vfork();

    if (child == 0) {
        nap(worker);
        _exit(0);
    }
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    waitpid(child, NULL, 0);
}

__attribute__((noinline)) static void read_one_page(struct worker *worker)
{
    static char page[PAGE] __attribute__((aligned(PAGE)));

    require(pread(worker->fd, page, PAGE, next_offset(worker)) == PAGE, "pread");
}

static void fault_one_page(struct worker *worker)
{
    if (!worker->memory) {
        worker->memory =
            mmap(NULL, (size_t)FILE_PAGES * PAGE, PROT_READ, MAP_SHARED, worker->fd, 0);
        require(worker->memory != MAP_FAILED, "mmap");
        madvise(worker->memory, (size_t)FILE_PAGES * PAGE, MADV_RANDOM);
    }
    (void)*(volatile char *)(worker->memory + next_offset(worker));
}

static void write_and_sync(struct worker *worker)
{
    static const char page[PAGE];

    require(write(worker->fd, page, PAGE) == PAGE && fsync(worker->fd) == 0, "write");
}

static void write_buffered(struct worker *worker)
{
    static const char pages[16 * PAGE];

    require(write(worker->fd, pages, sizeof(pages)) > 0, "write");
}

static void allocate(struct worker *worker)
{
    if (!worker->steps) {
        worker->memory =
            mmap(NULL, HEAP_SIZE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        madvise(worker->memory, HEAP_SIZE, MADV_NOHUGEPAGE);
    }
    require(!madvise(worker->memory + worker->steps * 16 * PAGE, 16 * PAGE, MADV_POPULATE_WRITE),
            "madvise");
}

static void *nothing(void *unused)
{
    return unused;
}

static void churn(struct worker *worker)
{
    pthread_t thread;

    require(pthread_create(&thread, NULL, nothing, NULL) == 0, "pthread_create");
    pthread_join(thread, NULL);
    nap(worker);
}

static const struct mode {
    const char *name;
    void (*step)(struct worker *worker);
    int open_flags; /* for the file that the argument names; -1 for none */
} modes[] = {
    {"spin", spin, -1},
    {"nap", nap, -1},
    {"burst", burst, -1},
    {"ping-pong", ping_pong, -1},
    {"vfork", vfork_wait, -1},
    {"churn", churn, -1},
    {"allocate", allocate, -1},
    {"read", read_one_page, O_RDONLY},
    {"read-direct", read_one_page, O_RDONLY | O_DIRECT},
    {"fault", fault_one_page, O_RDONLY},
    {"fsync", write_and_sync, O_WRONLY | O_CREAT},
    {"write", write_buffered, O_WRONLY | O_CREAT},
};

static void read_counters(struct worker *worker)
{
    FILE *file = fopen("/proc/thread-self/schedstat", "re");
    double queued_ns, switches;

    require(file && fscanf(file, "%*s %lf %lf", &queued_ns, &switches) == 2, "schedstat");
    fclose(file);
    worker->queued += queued_ns / 1e9;
    worker->switches += switches;
    worker->cpu += now(CLOCK_THREAD_CPUTIME_ID);
    worker->wall += now(CLOCK_MONOTONIC);
}

static void *work(void *context)
{
    struct worker *worker = context;

    prctl(PR_SET_NAME, getenv("THREAD_NAME") ?: mode->name);
    for (double end = now(CLOCK_MONOTONIC) + seconds; !worker->steps || now(CLOCK_MONOTONIC) < end;
         worker->steps++)
        mode->step(worker);
    if (mode->step == ping_pong)
        close(pipes[!worker->index][1]);
    read_counters(worker);
    /* Or the main thread too would wait for memory, which the counters leave out. */
    if (mode->step == allocate)
        munmap(worker->memory, HEAP_SIZE);
    return NULL;
}

static void prepare(struct worker *worker, int index)
{
    worker->index = index;
    if (mode->open_flags < 0)
        return;
    worker->fd = open(argument, mode->open_flags, 0600);
    require(worker->fd >= 0, argument);
    posix_fadvise(worker->fd, 0, 0, POSIX_FADV_RANDOM);
}

static void join(const char *procs_file)
{
    int fd = open(procs_file, O_WRONLY);
    cpu_set_t cpus;

    /* Before Linux 6.2, entering a cpuset undoes a task's pinning. */
    sched_getaffinity(0, sizeof(cpus), &cpus);
    require(fd >= 0 && write(fd, "0", 1) == 1, procs_file);
    sched_setaffinity(0, sizeof(cpus), &cpus);
    close(fd);
}

int main(int argc, char **argv)
{
    static struct worker workers[MAX_THREADS];
    struct worker sum = {0};

    for (size_t i = 0; argc >= 5 && i < sizeof(modes) / sizeof(*modes); i++)
        mode = strcmp(argv[1], modes[i].name) == 0 ? &modes[i] : mode;
    int count = mode ? atoi(argv[2]) : 0;
    require(count > 0 && count <= MAX_THREADS && !pipe(pipes[0]) && !pipe(pipes[1]), "usage");
    seconds = atof(argv[3]);
    argument = argv[4];
    for (int i = 0; i < count; i++)
        prepare(&workers[i], i);
    mlockall(MCL_CURRENT);
    for (int i = 5; i < argc; i++)
        join(argv[i]);

    for (int i = 0; i < count; i++) {
        workers[i].wall = -now(CLOCK_MONOTONIC);
        require(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0, "pthread_create");
    }
    for (int i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        sum.wall += workers[i].wall;
        sum.cpu += workers[i].cpu;
        sum.queued += workers[i].queued;
        sum.switches += workers[i].switches;
        sum.steps += workers[i].steps;
    }
    printf("{\"wall\": %f, \"cpu\": %f, \"queued\": %f, \"blocked\": %f, \"switches\": %.0f, "
           "\"steps\": %ld}\n",
           sum.wall, sum.cpu, sum.queued, sum.wall - sum.cpu - sum.queued, sum.switches, sum.steps);
    return 0;
}
