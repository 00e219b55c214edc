/*
 * lifecycle exit CODE [WORDS...]   exits with CODE
 * lifecycle signal NUMBER          dies of that signal, with many threads
 * lifecycle threads CODE           exits with CODE, with many threads
 * lifecycle storm COUNT            starts COUNT programs that fail, then dies of SIGSEGV
 * lifecycle hog                    takes 256 MiB, with many threads
 */
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 32, HOG_BYTES = 256 << 20 };

static void *rest(void *unused)
{
    prctl(PR_SET_NAME, "worker");
    pause();
    return unused;
}

static void start_threads(void)
{
    pthread_t thread;

    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&thread, NULL, rest, NULL) != 0)
            errx(100, "cannot start a thread");
}

static void storm(const char *self, int count)
{
    for (int i = 0; i < count; i++) {
        pid_t child = fork();
        if (child == 0) {
            execl(self, self, "exit", "1", NULL);
            _exit(100);
        }
        if (child < 0 || waitpid(child, NULL, 0) < 0)
            err(100, "fork");
    }
    raise(SIGSEGV);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    int number = argc > 2 ? atoi(argv[2]) : 0;

    prctl(PR_SET_DUMPABLE, 0);
    if (!strcmp(mode, "exit"))
        return number;
    if (!strcmp(mode, "storm"))
        storm(argv[0], number);
    start_threads();
    if (!strcmp(mode, "signal"))
        raise(number);
    if (!strcmp(mode, "hog") &&
        mmap(NULL, HOG_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
             -1, 0) == MAP_FAILED)
        err(100, "mmap");
    return number;
}
