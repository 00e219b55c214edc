/* Any kubeconfig gives an https server and a way to log in, or an error of one line. */
#include <assert.h>
#include <string.h>
#include <sys/mman.h>

#include "exporter/base/text.h"
#include "mapping/kube_config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(close) int fd = memfd_create("kubeconfig", MFD_CLOEXEC);
    AUTO(kube_config_free) struct kube_config *config = NULL;
    struct error error = {""};
    char path[32];

    if (write(fd, data, size) != (ssize_t)size)
        abort();
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    if (kube_config_load(path, &config, &error) < 0)
        assert(error.text[0] && !strchr(error.text, '\n'));
    else
        assert(text_starts_with(config->server, "https://") &&
               (config->token || config->token_file || config->key));
    return 0;
}
