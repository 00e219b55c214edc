/*
 * The only program of the pods in the cluster tests. It ends on SIGTERM.
 *   job                    sleeps, as a pod's sandbox
 *   job spin THREADS       wants that many CPUs
 *   job serve              wants a CPU for 1 ms in every 10
 *   job train SERVER NAME  computes and asks the DNS server for NAME, step after step. Each step
 *                          prints when it asked and was answered, and the CPU time so far, in ns.
 */
#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <resolv.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const long long MS = 1000000;
static volatile sig_atomic_t ending;

static void on_term(int number)
{
    ending = number;
}

static long long now(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static void compute(long long ns)
{
    for (long long end = now(CLOCK_THREAD_CPUTIME_ID) + ns; now(CLOCK_THREAD_CPUTIME_ID) < end;)
        continue;
}

static void *spin(void *unused)
{
    while (!ending)
        continue;
    return unused;
}

static void train(const char *server, const char *name)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(53)};
    unsigned char query[512], reply[512];
    int fd = socket(AF_INET, SOCK_DGRAM, 0);

    if (fd < 0 || inet_pton(AF_INET, server, &address.sin_addr) != 1 ||
        connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        err(1, "cannot reach %s", server);
    while (!ending) {
        compute(20 * MS);
        int size = res_mkquery(QUERY, name, C_IN, T_A, NULL, 0, NULL, query, sizeof(query));
        long long asked = now(CLOCK_REALTIME);
        if (size < 0 || send(fd, query, size, 0) < 0 || recv(fd, reply, sizeof(reply), 0) < 0)
            err(1, "cannot look up %s", name);
        printf("%lld %lld %lld\n", asked, now(CLOCK_REALTIME), now(CLOCK_PROCESS_CPUTIME_ID));
    }
}

int main(int argc, char **argv)
{
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_term, .sa_flags = SA_RESTART}, NULL);
    if (argc == 1) {
        pause();
    } else if (argc == 3 && strcmp(argv[1], "spin") == 0) {
        for (long more = strtol(argv[2], NULL, 10) - 1; more > 0; more--)
            if (pthread_create(&(pthread_t){0}, NULL, spin, NULL) != 0)
                errx(1, "cannot start a thread");
        spin(NULL);
    } else if (argc == 2 && strcmp(argv[1], "serve") == 0) {
        for (; !ending; usleep(9000))
            compute(MS);
    } else if (argc == 4 && strcmp(argv[1], "train") == 0) {
        train(argv[2], argv[3]);
    } else {
        errx(2, "usage: job [spin THREADS | serve | train SERVER NAME]");
    }
    return 0;
}
