"""The chart, through the real helm and into the real API server. No node runs its pods here."""

import os
import subprocess

import pytest

from e2e.apiserver import run_apiserver
from e2e.helm import CHART, NAMESPACE, RELEASE, Admin
from e2e.server import HttpError, program
from support.agent import runprobe
from support.paths import CHECKOUT
from support.waiting import wait_for

MANIFESTS = CHECKOUT / "deploy/kubernetes/runprobe.yaml"
DIGEST = "sha256:" + "ab" * 32
SERVE = {
    "enabled": True,
    "config": {"jaeger_url": "http://jaeger:16686"},
    "tokenSecret": {"name": "visitors"},
}
POLICY = {
    "protected_namespaces": ["serving"],
    "protect": [{"name": "inference", "labels": {"tier": "serving"}, "target": "1ms"}],
    "yield": [{"name": "batch", "labels": {"tier": "batch"}, "floor": "100m"}],
}
CANARY = {"nodeSelector": {"canary": "true", "pool": "a100"}}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with run_apiserver(tmp_path_factory.mktemp("chart"), admit_agent=False) as server:
        yield server


@pytest.fixture(scope="module")
def admin(api, tmp_path_factory):
    return Admin(api, tmp_path_factory.mktemp("admin"))


@pytest.fixture
def install(api, admin):
    """Upgrades the one release, and returns what the server then has, by kind and name."""

    def upgrade(**values):
        admin.install(values)
        groups = {"daemonsets": "apis/apps/v1", "deployments": "apis/apps/v1"}
        return {
            f"{kind}/{item['metadata']['name']}": item
            for kind in ("daemonsets", "deployments", "configmaps", "services")
            for item in api.request(
                "GET", f"/{groups.get(kind, 'api/v1')}/namespaces/{NAMESPACE}/{kind}"
            )["items"]
        }

    return upgrade


def template(objects, name="daemonsets/runprobe"):
    return objects[name]["spec"]["template"]


def container(objects, name="daemonsets/runprobe"):
    first, *others = template(objects, name)["spec"]["containers"]
    assert [other["name"] for other in others] == ["guard"] * ("--apply" in first["args"])
    return first


def admit(api, pod, level):
    """Asks Pod Security admission, in a namespace that enforces `level`."""
    pod["metadata"] |= {"name": os.urandom(4).hex(), "namespace": level}
    api.ensure_account(level, pod["spec"].get("serviceAccountName", "default"))
    labels = {"pod-security.kubernetes.io/enforce": level}
    api.request("PATCH", f"/api/v1/namespaces/{level}", {"metadata": {"labels": labels}})
    offender = {"metadata": {"name": "offender"}, "spec": pod["spec"] | {"hostNetwork": True}}

    def is_enforced():
        try:
            api.request("POST", f"/api/v1/namespaces/{level}/pods?dryRun=All", offender)
        except HttpError as error:
            return f'violates PodSecurity \\"{level}' in str(error)
        return level == "privileged"

    wait_for(is_enforced, "the namespace's level to take effect")
    return api.request("POST", f"/api/v1/namespaces/{level}/pods?dryRun=All", pod)


def test_helm_finds_no_fault(admin):
    admin.helm("lint", "--strict", CHART)


def test_the_plain_manifests_are_current_and_valid(admin):
    environment = {"PATH": os.defpath, "HELM": str(program("helm"))}
    rendered = subprocess.check_output(MANIFESTS.with_name("render.sh"), env=environment, text=True)
    assert rendered == MANIFESTS.read_text(), "run make manifests"
    admin.install({})
    admin.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", MANIFESTS)


def test_the_default_is_one_daemonset_with_least_privilege(install):
    objects = install()
    assert objects.keys() == {"daemonsets/runprobe", "configmaps/runprobe"}
    pod, agent = template(objects)["spec"], container(objects)
    assert not pod.keys() & {"hostPID", "hostIPC", "hostNetwork"}
    assert agent["securityContext"] == {
        "runAsUser": 0,
        "runAsGroup": 0,
        "privileged": False,
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"], "add": ["BPF", "PERFMON", "NET_ADMIN"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    paths = {v["name"]: v["hostPath"]["path"] for v in pod["volumes"] if "hostPath" in v}
    mounted = {
        paths[mount["name"]]: mount.get("readOnly", False)
        for mount in agent["volumeMounts"]
        if mount["name"] in paths
    }
    assert mounted == {"/sys/fs/cgroup": True, "/var/lib/runprobe": False}
    assert agent["resources"]["limits"].keys() == {"cpu", "memory"}
    assert {"key": "nvidia.com/gpu", "operator": "Exists"} in pod["tolerations"]
    strategy = objects["daemonsets/runprobe"]["spec"]["updateStrategy"]
    assert strategy["rollingUpdate"]["maxSurge"] == 0


def test_the_account_may_only_list_and_watch_pods_and_get_nodes(admin, install):
    install()

    def rights(account):
        who = f"--as=system:serviceaccount:{NAMESPACE}:{account}"
        lines = admin.kubectl("auth", "can-i", "--list", who).stdout.splitlines()
        return {" ".join(line.split()) for line in lines}

    added = wait_for(lambda: rights(RELEASE) - rights("nobody"), "the role to take effect")
    assert added == {"pods [] [] [list watch]", "nodes [] [] [get]"}


def test_the_agent_needs_the_privileged_level_and_preempts_nothing(api, install):
    with pytest.raises(HttpError, match="non-default capabilities.*hostPath volumes"):
        admit(api, template(install()), "baseline")
    admitted = admit(api, template(install()), "privileged")["spec"]
    assert (admitted["priority"], admitted["preemptionPolicy"]) == (1_000_000, "Never")


def test_serve_meets_the_restricted_level(api, install):
    objects = install(serve=SERVE)
    pod = template(objects, "deployments/runprobe-serve")
    assert objects["services/runprobe-serve"]["spec"]["selector"] == pod["metadata"]["labels"]
    admitted = admit(api, pod, "restricted")
    assert not any("projected" in volume for volume in admitted["spec"]["volumes"])


def test_a_change_of_the_config_restarts_the_agents(install):
    before = template(install())
    objects = install(config={"limits": {"series": 1_000_000}})
    assert template(objects) != before
    assert "series: 1000000\n" in objects["configmaps/runprobe"]["data"]["runprobe.yaml"]


@pytest.mark.parametrize("name", ["runprobe", "runprobe-balance", "runprobe-serve"])
def test_the_program_takes_each_config_file_and_command_line(install, tmp_path, name):
    balance = {"enabled": True, "apply": True, "policy": POLICY}
    config = {"store_max_size": 20_000_000_000}
    objects = install(config=config, serve=SERVE, balance=balance, privileges={"userStacks": True})
    file = tmp_path / "runprobe.yaml"
    file.write_text(objects[f"configmaps/{name}"]["data"]["runprobe.yaml"])
    done = runprobe("check", "--config-only", "--config", file)
    assert done.returncode == 0, done.stderr

    kind = "deployments" if name == "runprobe-serve" else "daemonsets"
    command, *flags = container(objects, f"{kind}/{name}")["args"]
    known = runprobe(command, "--help").stdout.split()
    assert {flag.split("=")[0] for flag in flags} <= set(known)


def test_export_settings_become_variables(install):
    otel = {
        "endpoint": "https://$(NODE_IP):4317",
        "protocol": "grpc",
        "headersSecret": {"name": "otlp"},
        "tlsSecret": {"name": "otlp-tls", "mutual": True},
        "env": {"OTEL_METRIC_EXPORT_INTERVAL": 3_600_000, "OTEL_SDK_DISABLED": False},
    }
    agent = container(install(otel=otel))
    env = {
        each["name"].removeprefix("OTEL_EXPORTER_OTLP_"): each.get("value") or each["valueFrom"]
        for each in agent["env"]
    }
    assert list(env).index("NODE_IP") < list(env).index("ENDPOINT")
    (tls,) = (mount["mountPath"] for mount in agent["volumeMounts"] if mount["name"] == "tls")
    assert {name: value for name, value in env.items() if not name.startswith("NODE_")} == {
        "RUNPROBE_PRIVATE_METRICS": "true",
        "ENDPOINT": otel["endpoint"],
        "PROTOCOL": "grpc",
        "HEADERS": {"secretKeyRef": {"name": "otlp", "key": "headers"}},
        "CERTIFICATE": f"{tls}/ca.crt",
        "CLIENT_CERTIFICATE": f"{tls}/tls.crt",
        "CLIENT_KEY": f"{tls}/tls.key",
        "OTEL_METRIC_EXPORT_INTERVAL": "3600000",
        "OTEL_SDK_DISABLED": "false",
    }


def test_a_new_canary_leaves_the_other_agents_alone(install):
    config = {"window": "30s", "collect": {"stacks": False}}
    before = install(canary=CANARY, config=config)
    canary = CANARY | {"image": {"digest": DIGEST}, "config": {"collect": {"stacks": True}}}
    after = install(canary=canary, config=config)
    assert template(after) == template(before)
    name = "daemonsets/runprobe-canary"
    assert container(before, name)["image"] == container(before)["image"]
    assert container(after, name)["image"] == f"registry.example.com/runprobe@{DIGEST}"
    file = after["configmaps/runprobe-canary"]["data"]["runprobe.yaml"]
    assert file == "collect:\n  stacks: true\nwindow: 30s\n"


def test_a_node_that_lacks_any_label_of_the_canary_gets_the_agent(install):
    real = {"key": "virtual", "operator": "DoesNotExist"}
    objects = install(canary=CANARY, nodeExpressions=[real])

    def terms(name):
        affinity = template(objects, name)["spec"]["affinity"]["nodeAffinity"]
        required = affinity["requiredDuringSchedulingIgnoredDuringExecution"]
        return [term["matchExpressions"] for term in required["nodeSelectorTerms"]]

    assert terms("daemonsets/runprobe-canary") == [[real]]
    assert terms("daemonsets/runprobe") == [
        [real, {"key": key, "operator": "NotIn", "values": [value]}]
        for key, value in CANARY["nodeSelector"].items()
    ]


def test_gpu_nodes_get_nvml_and_claim_no_gpu_and_every_node_one_agent(install):
    objects = install(canary=CANARY, gpu={"nodeSelector": {"gpu": "yes"}})
    names = [f"daemonsets/runprobe{suffix}" for suffix in ("", "-gpu", "-canary")]

    def runs_on(name, labels):
        spec = template(objects, name)["spec"]
        affinity = spec["affinity"].get("nodeAffinity", {})
        required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {})
        return spec["nodeSelector"].items() <= labels.items() and any(
            all(labels.get(each["key"]) not in each["values"] for each in term["matchExpressions"])
            for term in required.get("nodeSelectorTerms", [{"matchExpressions": []}])
        )

    nodes = [
        {},
        {"pool": "a100"},
        {"gpu": "yes", "pool": "a100"},
        CANARY["nodeSelector"] | {"gpu": "yes"},
    ]
    found = [
        [n for n in names if runs_on(n, node | {"kubernetes.io/os": "linux"})] for node in nodes
    ]
    assert found == [[names[0]], [names[0]], [names[1]], [names[2]]]
    spec, agent = template(objects, names[1])["spec"], container(objects, names[1])
    assert (spec["runtimeClassName"], spec["hostPID"]) == ("nvidia", True)
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"} in agent["env"]
    assert agent["resources"] == container(objects)["resources"]
    assert agent["securityContext"] == container(objects)["securityContext"]
    assert "hostPID" not in template(objects)["spec"]


def test_further_privileges_are_opt_in(install):
    security = {"seLinuxOptions": {"type": "spc_t"}, "appArmorProfile": {"type": "Unconfined"}}
    objects = install(privileges=security | {"userStacks": True})
    agent = container(objects)
    assert template(objects)["spec"]["hostPID"]
    assert "--user-stacks" in agent["args"]
    assert "SYS_PTRACE" in agent["securityContext"]["capabilities"]["add"]
    assert security.items() <= agent["securityContext"].items()


@pytest.mark.parametrize(
    "profile", [{"type": "Unconfined"}, {"type": "Localhost", "localhostProfile": "bpf.json"}]
)
def test_a_seccomp_profile_goes_to_the_containers_that_load_probes(install, profile):
    balance = {"enabled": True, "apply": True, "policy": POLICY}
    objects = install(privileges={"seccompProfile": profile}, balance=balance, canary=CANARY)
    found = {
        (name, each["name"]): each["securityContext"]["seccompProfile"]
        for name in ("runprobe", "runprobe-canary", "runprobe-balance")
        for each in template(objects, f"daemonsets/{name}")["spec"]["containers"]
    }
    assert found.pop(("runprobe-balance", "guard")) == {"type": "RuntimeDefault"}
    assert list(found.values()) == [profile] * 3


@pytest.mark.parametrize("apply", [False, True])
def test_only_an_applying_balance_can_write_to_cgroups(install, apply):
    before = template(install())
    objects = install(balance={"enabled": True, "apply": apply, "policy": POLICY})
    assert template(objects) == before
    balance = container(objects, "daemonsets/runprobe-balance")
    (cgroups,) = (mount for mount in balance["volumeMounts"] if mount["name"] == "cgroups")
    assert ("--apply" in balance["args"], not cgroups.get("readOnly")) == (apply, apply)
    assert balance["securityContext"]["capabilities"]["add"] == ["BPF", "PERFMON"]


def test_balancing_the_network_adds_its_capability(install):
    objects = install(balance={"enabled": True, "policy": POLICY | {"resources": ["network"]}})
    balance = container(objects, "daemonsets/runprobe-balance")
    assert balance["securityContext"]["capabilities"]["add"] == ["BPF", "PERFMON", "NET_ADMIN"]


def test_metrics_are_offered_only_to_those_who_are_to_scrape(admin, install):
    def is_private(**scrape):
        names = [each["name"] for each in container(install(scrape=scrape))["env"]]
        return "RUNPROBE_PRIVATE_METRICS" in names

    peers = [{"namespaceSelector": {"matchLabels": {"name": "monitoring"}}}]
    assert is_private()
    assert not any(is_private(**{key: True}) for key in ("enabled", "annotations"))
    assert not is_private(**{"from": peers})
    (rule,) = admin.get("networkpolicy", f"{RELEASE}-scrape")["spec"]["ingress"]
    assert rule["from"] == peers


def test_serve_is_anonymous_only_when_asked(install):
    name = "deployments/runprobe-serve"
    assert "--allow-anonymous" not in container(install(serve=SERVE), name)["args"]
    opened = SERVE | {"tokenSecret": {"name": ""}, "allowAnonymous": True}
    assert "--allow-anonymous" in container(install(serve=opened), name)["args"]


def test_prometheus_can_find_the_agents(api, admin, install):
    whole = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": whole}}
    names = {"kind": "PodMonitor", "plural": "podmonitors"}
    spec = {"group": "monitoring.coreos.com", "scope": "Namespaced", "names": names}
    name = "podmonitors.monitoring.coreos.com"
    definition = {"metadata": {"name": name}, "spec": spec | {"versions": [version]}}
    api.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    wait_for(lambda: admin.kubectl("get", name, check=False).returncode == 0, "the new kind")

    objects = install(scrape={"annotations": True, "podMonitor": {"enabled": True}})
    pod, (port,) = template(objects)["metadata"], container(objects)["ports"]
    assert pod["annotations"]["prometheus.io/port"] == str(port["containerPort"])
    monitor = admin.get(name, RELEASE)["spec"]
    assert monitor["selector"]["matchLabels"].items() <= pod["labels"].items()
    assert monitor["podMetricsEndpoints"][0]["port"] == port["name"]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"tolerances": []}, "tolerances"),
        ({"otel": {"endpont": "http://collector:4318"}}, "endpont"),
        ({"otel": {"env": {"OTEL_EXPORTER_OTLP_HEADERS": "key=secret"}}}, "HEADERS"),
        ({"image": {"digest": "latest"}}, "digest"),
        ({"image": {"repository": "registry.example.com/runprobe:1"}}, "repository"),
        ({"resources": {"limits": {"mem": "1Gi"}}}, "mem"),
        ({"rollout": {"maxUnavailable": 0}}, "maxUnavailable"),
        ({"config": {"namespaces": []}}, "namespaces"),
        ({"storePath": "/"}, "storePath"),
        ({"config": {"user_stacks": True}}, "user_stacks"),
        ({"canary": {"nodeSelector": {"canary": True}}}, "nodeSelector"),
        ({"canary": {"image": {"tag": "0.2.0"}}}, "canary.nodeSelector"),
        ({"serve": SERVE | {"config": {}}}, "jaeger_url"),
        ({"serve": SERVE | {"tokenSecret": {"name": ""}}}, "allowAnonymous"),
        ({"balance": {"enabled": True}}, "balance.policy"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_wrong_value_is_refused_by_name(admin, values, named):
    done = admin.helm("template", RELEASE, CHART, "--values", "-", given=values, check=False)
    assert done.returncode != 0
    assert named in done.stderr
