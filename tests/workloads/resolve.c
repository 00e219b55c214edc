/* Looks up each argument with the C library's resolver, and prints how many addresses it has. */
#include <netdb.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found = NULL;
        int count = 0;

        if (getaddrinfo(argv[i], NULL, &hints, &found) == 0) {
            for (const struct addrinfo *each = found; each; each = each->ai_next)
                count++;
            freeaddrinfo(found);
        }
        printf("%d\n", count);
    }
    return 0;
}
