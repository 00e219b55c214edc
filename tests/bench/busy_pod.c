/* A pod whose threads all wake often, and which reads its disk and fails a lookup now and then. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/bench/dns_query.h"

enum { STACK_SIZE = 64 * 1024, BLOCK_SIZE = 4096, LIFETIME_S = 3600 };

static void *keep_waking(void *gap_us)
{
    for (;;)
        usleep(*(const useconds_t *)gap_us);
    return NULL;
}

int main(int argc, char **argv)
{
    static _Alignas(BLOCK_SIZE) char block[BLOCK_SIZE];
    pthread_attr_t small_stack;
    pthread_t thread;

    if (argc != 5)
        errx(2, "usage: busy_pod THREADS WAKE_GAP_US WORK_GAP_US DISK");
    useconds_t wake_gap_us = strtoul(argv[2], NULL, 10), work_gap_us = strtoul(argv[3], NULL, 10);
    int disk = open(argv[4], O_RDONLY | O_DIRECT), dns = dns_socket(false);

    alarm(LIFETIME_S);
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, STACK_SIZE);
    for (long i = 1; i < strtol(argv[1], NULL, 10); i++)
        if (pthread_create(&thread, &small_stack, keep_waking, &wake_gap_us))
            errx(1, "cannot start a thread");
    puts("running");
    fclose(stdout);
    for (unsigned id = 0;; id++) {
        if (pread(disk, block, sizeof(block), 0) < 0)
            err(1, "%s", argv[4]);
        dns_ask(dns, id);
        usleep(work_gap_us);
    }
}
