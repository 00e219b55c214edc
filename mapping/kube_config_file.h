/* Reads the current context of a kubeconfig. */
#pragma once

#include "mapping/kube_config.h"

enum { KUBE_MAX_PEM_SIZE = 1 << 20 };

/* A failure can leave `config` partly filled. */
int kube_config_file_read(const char *path, struct kube_config *config, struct error *error);
