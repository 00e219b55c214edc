/* Where the API server is and how to log in to it. */
#pragma once

#include "mapping/kube_config_file.h"

/*
 * From a kubeconfig's current context or, with NULL, from the pod's service account. Returns
 * -ENOENT only when NULL was given and this is no cluster.
 */
int kube_config_load(const char *kubeconfig, struct kube_config **ret, struct error *error);
/* The NULL case, with the service account's files in `directory`. */
int kube_config_in_cluster(const char *directory, struct kube_config **ret, struct error *error);
/* As its files are now, since credentials rotate. NULL if they fail, or name another server. */
struct kube_config *kube_config_reload(const struct kube_config *config);
void kube_config_free(struct kube_config *config);
DEFINE_AUTO(struct kube_config *, kube_config_free)

/* A new Authorization header, or NULL without a token. Tokens rotate, so it reads their file. */
int kube_config_authorization(const struct kube_config *config, char **ret_header,
                              struct error *error);
