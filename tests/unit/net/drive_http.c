/*
 * drive_http MODE URL [HEADER]: makes the same request twice and prints each result. MODE is get,
 * post, stream, or cancel, which gives up when standard input ends.
 */
#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "exporter/net/http.h"

static int print_piece(void *context, const char *data, size_t size)
{
    (void)context;
    if (memchr(data, '!', size))
        return -ESTALE;
    fwrite(data, 1, size, stdout);
    return 0;
}

static void *cancel_at_end_of_input(void *client)
{
    getchar();
    http_client_cancel(client);
    return NULL;
}

static void send_and_print(struct http_client *client, const struct http_request *request)
{
    struct http_response response;
    struct error error;
    int result = http_send(client, request, &response, &error);

    if (result < 0) {
        printf("%s %s\n", strerrorname_np(-result), error.text);
        return;
    }
    printf("%ld %" PRIu64 " [%s]\n", response.status, response.retry_after_s, response.body);
    http_response_done(&response);
}

int main(int argc, char **argv)
{
    AUTO(http_client_free) struct http_client *client = NULL;
    pthread_t canceller;

    if (argc < 3 || http_client_new(&client) < 0)
        return 2;
    bool cancel = strcmp(argv[1], "cancel") == 0;
    struct http_request request = {.url = argv[2],
                                   .headers = (const char *const *)argv + 3,
                                   .body = strcmp(argv[1], "post") == 0 ? "a\0b" : NULL,
                                   .body_size = 3,
                                   .max_body_size = 16,
                                   .on_data = strcmp(argv[1], "stream") == 0 ? print_piece : NULL};
    if (cancel)
        pthread_create(&canceller, NULL, cancel_at_end_of_input, client);
    send_and_print(client, &request);
    send_and_print(client, &request);
    return cancel ? pthread_join(canceller, NULL) : 0;
}
