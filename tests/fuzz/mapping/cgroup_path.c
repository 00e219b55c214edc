/* Any path: the prefixes that the parser names must resolve to the same place. */
#include <assert.h>
#include <string.h>

#include "exporter/base/cleanup.h"
#include "mapping/cgroup_path.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(free) char *path = strndup((const char *)data, size);
    struct cgroup_place place, again;

    if (!cgroup_path_parse(path, &place))
        return 0;
    assert(place.pod_length <= strlen(path) && place.container_length <= strlen(path));
    if (place.container_length) {
        path[place.container_length] = '\0';
        assert(cgroup_path_parse(path, &again));
        assert(strcmp(place.container_id, again.container_id) == 0);
    }
    if (place.pod_length) {
        path[place.pod_length] = '\0';
        assert(cgroup_path_parse(path, &again) && !again.container_id[0]);
        assert(strcmp(place.pod_uid, again.pod_uid) == 0);
    }
    return 0;
}
