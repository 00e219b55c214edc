/*
 * drive_pod_watch KUBECONFIG NODE [paused]: watches pods with short timeouts. Each line of input
 * is a uid, and gets one line of JSON. "resume" starts to drain a watch that began paused.
 */
#include <poll.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "mapping/pod_watch.h"

static void show(struct pod_watch *watch, const struct pod_table *table, const char *uid)
{
    const struct pod_identity *pod = pod_table_find(table, uid);
    struct pod_watch_stats stats;
    struct pod_table_stats held;
    struct node_identity node;

    pod_watch_node(watch, &node);
    pod_watch_stats(watch, &stats);
    pod_table_stats(table, &held);
    printf("{\"node_found\":%d,\"synced\":%d,\"connected\":%d,\"lists\":%lu,\"errors\":%lu,"
           "\"skipped\":%lu,"
           "\"pods\":%zu,\"run\":\"%s\",\"end\":\"%s\",\"containers\":%zu,\"pool\":\"%s\"}\n",
           stats.node_found, stats.synced, stats.connected, stats.lists, stats.errors,
           stats.skipped, held.pods, pod ? pod->run.id : "", pod ? pod->end_reason : "",
           pod ? pod->container_count : 0, node.pool);
    fflush(stdout);
}

static void serve(struct pod_watch *watch, struct pod_table *table, bool paused)
{
    struct pollfd fds[] = {{STDIN_FILENO, POLLIN, 0}, {pod_watch_fd(watch), POLLIN, 0}};
    char line[128];

    while (poll(fds, paused ? 1 : 2, -1) > 0) {
        if (fds[1].revents)
            pod_watch_drain(watch, table, clock_wall_ns());
        if (!fds[0].revents)
            continue;
        if (!fgets(line, sizeof(line), stdin))
            return;
        line[strcspn(line, "\n")] = '\0';
        paused &= strcmp(line, "resume") != 0;
        show(watch, table, line);
    }
}

int main(int argc, char **argv)
{
    const char *hasty = getenv("HANG_MS");
    uint64_t hang_ms = hasty ? strtoul(hasty, NULL, 10) : 600000;
    struct pod_watch_timing timing = {20, 320, hang_ms, hasty ? 1 : 600, hang_ms, 0};
    struct pod_watch_options options = {argc < 3 ? NULL : argv[2], .timing = &timing,
                                        .reads_node = getenv("READ_NODE")};
    AUTO(pod_table_free) struct pod_table *table = NULL;
    AUTO(pod_watch_free) struct pod_watch *watch = NULL;
    struct kube_config *config = NULL;
    struct error error = {"usage: drive_pod_watch KUBECONFIG NODE [paused]"};

    if (argc < 3 || pod_table_new(1024, &table) < 0 ||
        kube_config_load(argv[1], &config, &error) < 0 ||
        pod_watch_new(config, &options, &watch, &error) < 0) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    serve(watch, table, argc > 3);
    return 0;
}
