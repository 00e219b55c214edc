/* Built as libcuda.so.1: waits as CUDA's synchronize does, by spinning or asleep. */
#include <time.h>
#include <unistd.h>

void spin_for(long microseconds);
int sleep_for(long microseconds);

static long now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void spin_for(long microseconds)
{
    for (long end = now_us() + microseconds; now_us() < end;)
        continue;
}

/* Not a tail call, which would leave no frame of this library on the stack. */
int sleep_for(long microseconds)
{
    return usleep(microseconds) == 0;
}
