#include "mapping/kube_config.h"

#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#include "exporter/base/file.h"
#include "exporter/base/token.h"
#include "mapping/kube_config_file.h"

#define SERVICE_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"

void kube_config_free(struct kube_config *config)
{
    if (!config)
        return;
    free(config->server);
    free(config->ca);
    free(config->certificate);
    free(config->key);
    free(config->token);
    free(config->token_file);
    free(config->kubeconfig);
    free(config->account_dir);
    free(config);
}

int kube_config_authorization(const struct kube_config *config, char **ret_header,
                              struct error *error)
{
    return token_load_header(config->token_file, config->token, "'token'", "Bearer", ret_header,
                             error);
}

static int check_token(const struct kube_config *config, struct error *error)
{
    AUTO(free) char *header = NULL;

    return kube_config_authorization(config, &header, error);
}

static int read_service_account(const char *directory, struct kube_config *config,
                                struct error *error)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/token", directory);
    config->token_file = strdup(path);
    config->account_dir = strdup(directory);
    if (!config->token_file || !config->account_dir)
        return error_no_memory(error);
    snprintf(path, sizeof(path), "%s/ca.crt", directory);
    int result = file_read(path, KUBE_MAX_PEM_SIZE, &config->ca, NULL);
    if (result < 0)
        return error_set(error, -EINVAL,
                         "cannot read %s: %s; set automountServiceAccountToken: true on the pod, "
                         "or pass --kubeconfig",
                         path, strerror(-result));
    return check_token(config, error);
}

int kube_config_in_cluster(const char *directory, struct kube_config **ret, struct error *error)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT");
    AUTO(kube_config_free) struct kube_config *config = calloc(1, sizeof(*config));
    char *server;

    if (!host || !host[0])
        return error_set(error, -ENOENT, "not in a Kubernetes pod, and no --kubeconfig was given");
    bool brackets = strchr(host, ':') && host[0] != '[';
    if (!config || asprintf(&server, "https://%s%s%s:%s", brackets ? "[" : "", host,
                            brackets ? "]" : "", port && port[0] ? port : "443") < 0)
        return error_no_memory(error);
    config->server = server;
    int result = read_service_account(directory, config, error);
    if (result == 0)
        *ret = TAKE(config);
    return result;
}

int kube_config_load(const char *kubeconfig, struct kube_config **ret, struct error *error)
{
    if (!kubeconfig)
        return kube_config_in_cluster(SERVICE_ACCOUNT, ret, error);

    AUTO(kube_config_free) struct kube_config *config = calloc(1, sizeof(*config));
    int result = config ? kube_config_file_read(kubeconfig, config, error) : error_no_memory(error);
    if (result == -ENOENT && strchr(kubeconfig, ':'))
        return error_set(error, -EINVAL, "%s is a list of kubeconfigs; pass one with --kubeconfig",
                         kubeconfig);
    if (result == 0)
        result = (config->kubeconfig = strdup(kubeconfig)) ? check_token(config, error)
                                                           : error_no_memory(error);
    if (result == 0)
        *ret = TAKE(config);
    return result == -ENOENT ? -EINVAL : result;
}

struct kube_config *kube_config_reload(const struct kube_config *config)
{
    AUTO(kube_config_free) struct kube_config *fresh = NULL;
    struct error ignored;
    struct stat status;

    if (config->account_dir)
        kube_config_in_cluster(config->account_dir, &fresh, &ignored);
    else if (config->kubeconfig && stat(config->kubeconfig, &status) == 0 &&
             S_ISREG(status.st_mode))
        kube_config_load(config->kubeconfig, &fresh, &ignored);
    return fresh && strcmp(fresh->server, config->server) == 0 ? TAKE(fresh) : NULL;
}
