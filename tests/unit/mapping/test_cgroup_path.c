#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "exporter/base/cleanup.h"
#include "mapping/cgroup_path.h"

#define UID "0b9d5f1e-2c47-4a83-9e60-7f1a2b3c4d5e"
#define SYSTEMD_UID "0b9d5f1e_2c47_4a83_9e60_7f1a2b3c4d5e"
#define OTHER_UID "11111111-2222-4333-8444-555555555555"
#define HASH "5e0c1d2b3a49586776859a4b3c2d1e0f"
#define ID HASH "00112233445566778899aabbccddeeff"
#define OTHER_ID "ffeeddccbbaa99887766554433221100" HASH

static const char *const roots[] = {"", "/sys/fs/cgroup", "/docker/" OTHER_ID,
                                    "/system.slice/docker-" OTHER_ID ".scope", "/podman/"};
static const char *const pods[] = {
    "/kubepods/pod" UID,
    "/kubepods/burstable/pod" UID,
    "/kubelet/kubepods/besteffort/pod" UID,
    "/kubepods.slice/kubepods-pod" SYSTEMD_UID ".slice",
    "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" SYSTEMD_UID ".slice",
    "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort.slice"
    "/kubelet-kubepods-besteffort-pod" SYSTEMD_UID ".slice",
};
static const char *const containers[] = {"/" ID, "/crio-" ID, "/crio-" ID ".scope",
                                         "/docker-" ID ".scope", "/cri-containerd-" ID ".scope"};
static const char *const children[] = {"", "/", "/container", "/a/b/" OTHER_ID,
                                       "/kubepods/pod" OTHER_UID "/" OTHER_ID};

static struct cgroup_place place_of(const char *path, const char *uid, const char *id)
{
    struct cgroup_place place;

    memset(&place, 'x', sizeof(place));
    assert_int_equal(cgroup_path_parse(path, &place), uid[0] != '\0');
    assert_string_equal(place.pod_uid, uid);
    assert_string_equal(place.container_id, id);
    assert_int_equal(place.container_length > 0, id[0] != '\0');
    return place;
}

static void check_containers_of(const char *pod)
{
    char path[1024];

    assert_int_equal(place_of(pod, UID, "").pod_length, strlen(pod));
    for (size_t i = 0; i < ARRAY_SIZE(containers); i++) {
        for (size_t j = 0; j < ARRAY_SIZE(children); j++) {
            snprintf(path, sizeof(path), "%s%s%s", pod, containers[i], children[j]);
            struct cgroup_place place = place_of(path, UID, ID);
            assert_int_equal(place.pod_length, strlen(pod));
            assert_int_equal(place.container_length, strlen(pod) + strlen(containers[i]));
        }
    }
}

static void every_root_driver_runtime_and_child(void **state)
{
    (void)state;
    char pod[512];

    for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
        for (size_t j = 0; j < ARRAY_SIZE(pods); j++) {
            snprintf(pod, sizeof(pod), "%s%s", roots[i], pods[j]);
            check_containers_of(pod);
        }
    }
}

#define COLON_LEAF                                                                                 \
    "/system.slice/containerd.service/kubepods-burstable-pod" SYSTEMD_UID                          \
    ".slice:cri-containerd:" ID

static void a_leaf_with_colons_has_no_pod_directory(void **state)
{
    (void)state;
    struct cgroup_place place = place_of(COLON_LEAF "/child", UID, ID);

    assert_int_equal(place.pod_length, 0);
    assert_int_equal(place.container_length, strlen(COLON_LEAF));
}

static void conmon_and_strangers_belong_to_the_pod(void **state)
{
    (void)state;
    place_of("/kubepods-pod" SYSTEMD_UID ".slice/crio-conmon-" ID ".scope", UID, "");
    place_of("/kubepods/pod" UID "/crio-conmon-" ID, UID, "");
    place_of("/kubepods-pod" SYSTEMD_UID ".slice:crio-conmon:" ID, UID, "");
    place_of("/kubepods/pod" UID "/other/" ID, UID, "");
    place_of("/kubepods/pod" UID "/" ID "0", UID, "");
}

static void static_pods_keep_their_hash(void **state)
{
    (void)state;
    place_of("/kubepods/burstable/pod" HASH "/" ID, HASH, ID);
    place_of("/kubepods.slice/kubepods-pod" HASH ".slice", HASH, "");
}

static void other_cgroups_are_in_no_pod(void **state)
{
    (void)state;
    const char *paths[] = {"",
                           "/",
                           "/kubepods/burstable",
                           "/docker/" ID,
                           "/pod",
                           "/pod" UID "0",
                           "/tripod" UID,
                           "/machine.slice/machine-libpod_pod_" ID ".slice",
                           "/pod0b9d5f1e-2c47-4a83-9e60-7f1a2b3c4d5z",
                           "/a:b:" ID};

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
        assert_int_equal(place_of(paths[i], "", "").pod_length, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_root_driver_runtime_and_child),
        cmocka_unit_test(a_leaf_with_colons_has_no_pod_directory),
        cmocka_unit_test(conmon_and_strangers_belong_to_the_pod),
        cmocka_unit_test(static_pods_keep_their_hash),
        cmocka_unit_test(other_cgroups_are_in_no_pod),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
