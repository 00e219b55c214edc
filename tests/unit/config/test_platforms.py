"""From a config file and a pod's labels to a run, and config files as people save them."""

import base64
import json
import re
import subprocess

import pytest

from support.agent import clean_environment
from support.fake_apiserver import plain_pod, polyaxon_pod
from support.paths import BUILD, CHECKOUT
from support.platform_pods import CASES, pod_of

DRIVER = BUILD / "san/tests/unit/config/drive_identify"
NO_RUN = dict.fromkeys(("id", "platform", "name", "project", "owner", "kind", "role"), "")
NO_RUN |= {"index": -1, "replicas": 0, "class": "other"}
RUN = "ab" * 16


@pytest.fixture
def drive(tmp_path):
    def run(config, *objects):
        path = tmp_path / "c.yaml"
        path.write_bytes(config if isinstance(config, bytes) else config.encode())
        return subprocess.run(
            [DRIVER, "--config", path],
            input="\n".join(map(json.dumps, objects)),
            capture_output=True,
            text=True,
            env=clean_environment(),
        )

    return run


@pytest.fixture
def read(drive):
    """The settings, and then what each object is."""

    def parsed(config, *objects):
        done = drive(config, *objects)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return parsed


def labelled(labels, namespace="default", **options):
    return plain_pod("n", namespace, labels=labels, **options)


def node(labels):
    return {"kind": "Node", "metadata": {"labels": labels}}


@pytest.mark.parametrize("platform", CASES)
def test_built_in_platforms(read, platform):
    _, *found = read("", *map(pod_of, CASES[platform]))
    assert found == [NO_RUN | case["expect"] for case in CASES[platform]]


def test_every_built_in_platform_has_a_fixture_and_a_row_in_the_manual(read):
    platforms = read("")[0]["platforms"]
    assert set(platforms) == {*CASES, "slurm"}
    manual = (CHECKOUT / "docs/platforms.md").read_text()
    assert [name for name in re.findall(r"^\| `([a-z-]+)`", manual, re.M) if name in platforms] == (
        platforms
    )


def test_the_manuals_examples_load(read):
    examples = re.findall(r"```yaml\n(.*?)```", (CHECKOUT / "docs/platforms.md").read_text(), re.S)
    assert [len(read(example)) for example in examples] == [1] * 3


def test_a_platform_that_is_off_leaves_its_pods_to_the_rest(read):
    pods = [pod_of(CASES[name][0]) for name in ("jobset", "kuberay")]
    settings, jobset, ray = read("platforms: {jobset: off, kuberay: 'false', slurm: no}", *pods)
    assert (jobset["platform"], jobset["role"], jobset["index"], ray) == ("batch", "", 3, NO_RUN)
    assert "slurm" not in settings["platforms"]


def test_a_ray_jobs_submitter_is_no_run(read):
    submitter, job = pod_of(CASES["batch"][0]), pod_of(CASES["batch"][0])
    submitter["spec"]["containers"][0]["env"] = [{"name": "RAY_JOB_SUBMISSION_ID", "value": "a-1"}]
    assert [pod["platform"] for pod in read("", submitter, job)[1:]] == ["", "batch"]


def test_a_rule_says_which_pods_stand_apart(read):
    pods = [polyaxon_pod(RUN, "n", labels={"tier": tier}) for tier in ("export", "learner")]
    _, *found = read("platforms: {polyaxon: {apart: tier=export}}", *pods)
    assert [pod.get("apart") for pod in found] == [True, None]


OWN = """
platforms:
  acme:
    id: [acme.example/run, acme.example/old-run]
    name: acme.example/title
    project: acme.example/project
    owner: acme.example/user
    role: tier
    index: acme.example/rank
    replicas: acme.example/size
    ignore: tier=janitor
    class: research
"""


def test_a_platform_of_ones_own(read):
    facts = {"old-run": "r-17", "project": "p", "user": "kim", "rank": "2", "size": "8"}
    labels = {f"acme.example/{key}": value for key, value in facts.items()} | {"tier": "learner"}
    job = CASES["batch"][0]["metadata"]["labels"]
    _, own, janitor, polyaxon, stranger, too_long = read(
        OWN,
        labelled(labels | job, annotations={"acme.example/title": "Größe 2"}),
        labelled(labels | job | {"tier": "janitor"}),
        polyaxon_pod(RUN, "n", labels=labels),
        polyaxon_pod(RUN, "n", labels={"tier": "web"}),
        labelled({}, annotations={"acme.example/run": "x" * 254}),
    )
    assert own == {
        **{"id": "r-17", "platform": "acme", "name": "Größe 2", "project": "p", "owner": "kim"},
        **{"kind": "", "role": "learner", "index": 2, "replicas": 8, "class": "research"},
    }
    assert janitor == too_long == NO_RUN
    assert (polyaxon["id"], polyaxon["role"], polyaxon["index"]) == (RUN, "learner", 2)
    assert stranger["role"] == ""


def test_a_built_in_row_can_be_changed(read):
    plain, chosen = pod_of(CASES["batch"][0]), pod_of(CASES["batch"][0])
    chosen["metadata"]["labels"] |= {"ml": "", "team": "vision"}
    config = "platforms: {mine: {id: a}, batch: {match: ml, project: team}}"
    _, left_out, kept = read(config, plain, chosen)
    assert left_out == NO_RUN
    assert kept == NO_RUN | CASES["batch"][0]["expect"] | {"project": "vision"}


def test_the_controlling_owner_counts(read):
    pod = pod_of(CASES["kuberay"][0])
    pod["metadata"]["ownerReferences"].insert(0, {"kind": "ConfigMap", "uid": "other"})
    assert read("", pod)[1]["id"] == CASES["kuberay"][0]["expect"]["id"]


def test_only_listed_values_become_classes(read):
    pods = [polyaxon_pod(RUN, "n", labels={"tier": tier}) for tier in ("gold", "run-4711")]
    pods += [labelled({"tier": "gold"}), labelled({"runprobe/workload-class": "inference"})]

    def classes(config):
        return [pod["class"] for pod in read(config, *pods)[1:]]

    assert classes("") == ["training", "training", "other", "inference"]
    config = "labels: {workload_class: tier, classes: [gold]}"
    assert classes(config) == ["gold", "training", "gold", "other"]


def test_pool_and_accelerator(read):
    gke = {"cloud.google.com/gke-nodepool": "a3", "cloud.google.com/gke-accelerator": "nvidia-l4"}
    eks = {"karpenter.sh/nodepool": "gpu", "karpenter.k8s.aws/instance-gpu-name": "a10g"}
    aks = {"kubernetes.azure.com/agentpool": "nc", "kubernetes.azure.com/accelerator": "nvidia"}
    nodes = map(node, (gke, eks, aks | {"nvidia.com/gpu.product": "Tesla-T4"}, {}))
    found = [tuple(facts.values()) for facts in read("", *nodes)[1:]]
    assert found == [("a3", "nvidia-l4"), ("gpu", "a10g"), ("nc", "Tesla-T4"), ("", "")]
    own = read("labels: {node_pool: rack, accelerator: []}", node(gke | {"rack": "r7"}))
    assert own[1] == {"pool": "r7", "accelerator": ""}


def test_only_pods_of_the_listed_namespaces_are_runs(read):
    _, inside, outside = read("namespaces: [ml]", *(polyaxon_pod(RUN, "n", n) for n in ("ml", "m")))
    assert (inside["id"], outside) == (RUN, NO_RUN | {"class": "training"})


@pytest.mark.parametrize("text", ["a,b", "a , b", "[a, 'b']", "\n- a # x\n- b", ">\n a,\n b\n"])
def test_ways_to_write_namespaces(read, text):
    assert read(f"namespaces: {text}")[0]["namespaces"] == ["a", "b"]


@pytest.mark.parametrize(
    "text",
    ["|\n A: 1\n B: x, y", "['A: 1', 'B: x, y']", "\n- A: 1\n- B: x, y", "\n A: 1\n B: x, y"],
)
def test_ways_to_write_headers(read, text):
    assert read(f"headers: {text}")[0]["headers"] == ["A: 1", "B: x, y"]


def test_empty_sections_keep_the_defaults(read):
    assert read("headers: []\nplatforms:\nlabels: {}\n") == read("")


def many(form, count):
    return "".join(form.format(number) for number in range(count))


MISTAKES = {
    "platforms:\n slrum: false": "2: unknown platform 'slrum'; did you mean slurm?",
    "platforms:\n mine:\n  name: a": "2: 'mine' is not a built-in platform, so it needs an id",
    "platforms:\n a:\n  id: a\n  rloe: b": "4: unknown key 'platforms.a.rloe'; did you mean role?",
    "platforms:\n a:\n  id:\n  - a\n  - b c": "5: platforms.a.id must be the key of a label",
    "platforms:\n a:\n  id: ownerReferences.uid": "3: platforms.a.id must be ownerReference.uid,",
    "platforms:\n a:\n  id: ownerReference.uid": "2: platforms.a would make a run of every pod",
    "platforms:\n batch:\n  match: {a: b}": "3: platforms.batch.match must be KEY=VALUE",
    "platforms:\n batch:\n  match: a = b": "3: platforms.batch.match must be KEY or KEY=VALUE",
    "platforms:\n batch:\n  match: a!=b": "3: platforms.batch.match must be KEY or KEY=VALUE",
    "platforms:\n batch:\n  match: a=b,c": "3: platforms.batch.match must be KEY or KEY=VALUE",
    "platforms:\n batch:\n  class: system": "3: platforms.batch.class must be a class that",
    "platforms:\n batch: maybe": "2: platforms.batch must be true or false",
    "platforms:\n slurm: {id: a}": "2: platforms.slurm must be true or false",
    "platforms: [batch]": "1: platforms must hold lines such as",
    "platform:\n batch: false": "1: unknown key 'platform'; did you mean platforms?",
    "platforms:\n" + many(" p{}: {{id: a}}\n", 33): "34: more than 32 platforms",
    "platforms:\n a:\n  id:\n" + many("  - k{}\n", 9): "12: platforms.a.id takes at most 8",
    "labels:\n nodepool: a": "2: unknown key 'labels.nodepool'; did you mean node_pool?",
    "labels:\n classes:\n" + many(" - c{}\n", 17): "19: labels.classes takes at most 16",
    "namespaces:\n- a\n- b c": "3: namespaces must be 1 to 64 names",
    "namespaces:\n" + many("- n{}\n", 65): "66: namespaces takes at most 64",
    "headers:\n- A: 1\n- hunter2": "3: headers must be 'Name: value'",
    "headers:\n A: [hunter2]": "2: headers must be 'Name: value'",
    '{\n // why\n "window": "1s"}': "3: not valid YAML: did not find expected ',' or '}'",
    "platforms: " + "[" * 100_000: "1: nested more than 16 deep",
    "#" * (2 << 20): " is larger than 1 MiB",
}


@pytest.mark.parametrize("config", MISTAKES, ids=MISTAKES.values())
def test_a_mistake_gets_its_line(drive, config):
    done = drive(config)
    assert done.returncode == 1
    assert re.search(f"c.yaml:?{re.escape(MISTAKES[config])}", done.stderr), done.stderr
    assert "hunter2" not in done.stderr


PEM = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
KUBECONFIG = f"""apiVersion: v1
current-context: c
clusters:
- name: k
  cluster:
    server: https://127.0.0.1:6443
    certificate-authority-data: {base64.b64encode(PEM.encode()).decode()}
    disable-compression: true
contexts:
- name: c
  context: {{cluster: k, user: u, namespace: ml}}
users:
- name: u
  user:
    client-certificate: a.pem
    client-key: ./a.pem
"""
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "comments": lambda text: ("# top\n---\n" + text.replace("\n", " # why\n")).encode(),
    "quotes": lambda text: re.sub(r": ([^{}\[\s]+)$", r': "\1"', text, flags=re.M).encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_both_files_read_the_same_however_they_were_saved(read, tmp_path, way):
    config = "kubeconfig: kube\nlimits:\n  series: 500\nnamespaces: default" + OWN
    pod = labelled({"acme.example/run": "1", "tier": "learner"})
    (tmp_path / "a.pem").write_text(PEM)
    (tmp_path / "kube").write_text(KUBECONFIG)
    expected = read(config, pod)
    assert (expected[0]["series"], expected[1]["class"]) == (500, "research")
    assert expected[0]["kubeconfig"]["ca"] == expected[0]["kubeconfig"]["key"] == PEM
    (tmp_path / "kube").write_bytes(SAVED[way](KUBECONFIG))
    assert read(SAVED[way](config), pod) == expected
