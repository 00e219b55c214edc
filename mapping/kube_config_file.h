/* Reads the current context of a kubeconfig. */
#pragma once

#include "exporter/base/error.h"

enum { KUBE_MAX_PEM_SIZE = 1 << 20 };

/* All but `server` may be NULL. */
struct kube_config {
    char *server;                 /* https://..., with no slash at its end */
    char *ca, *certificate, *key; /* PEM text */
    char *token, *token_file;
    char *kubeconfig, *account_dir; /* one of them: where it was read */
};

/* A failure can leave `config` partly filled. */
int kube_config_file_read(const char *path, struct kube_config *config, struct error *error);
