"""The archive of `make image`, read by skopeo and umoci, and run with nothing else around it."""

import json
import re
import subprocess

import pytest

from e2e.artefacts import ELSEWHERE, checked_by, make_here, versions_in, with_build_paths
from e2e.helm import CHART
from support import cgroups
from support.agent import runprobe
from support.commands import SIGNALS, with_mounts
from support.paths import BUILD, CHECKOUT

ARCHIVE = BUILD / "runprobe-image.tar"
VERSION = re.search(r"^VERSION := (\S+)", (CHECKOUT / "Makefile").read_text(), re.M)[1]


def output(*command):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def inspect(*flags):
    return json.loads(output("skopeo", "inspect", *flags, f"oci-archive:{ARCHIVE}"))


@pytest.fixture(scope="module", autouse=True)
def built():
    output("make", "-C", CHECKOUT, "image", f"BUILD={BUILD}")
    output(CHECKOUT / "deploy/install-packages.sh", CHECKOUT / "tests/e2e/image-packages.txt")


@pytest.fixture(scope="module")
def root(built, tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    output("tar", "-xf", ARCHIVE, "-C", folder)
    output("umoci", "unpack", "--image", f"{folder}:{VERSION}", folder / "bundle")
    return folder / "bundle/rootfs"


def test_it_is_set_up_as_the_dockerfile_says():
    last_stage = (CHECKOUT / "deploy/Dockerfile").read_text().split("FROM scratch\n")[1]
    said = dict(line.split(" ", 1) for line in last_stage.splitlines())
    assert said.keys() == {"COPY", "ENV", "USER", "ENTRYPOINT"}
    expected = {"Env": [said["ENV"]], "User": said["USER"]}
    assert inspect("--config")["config"] == expected | {
        "Entrypoint": json.loads(said["ENTRYPOINT"])
    }


def test_the_same_program_gives_the_digest_that_was_printed(tmp_path):
    digest = inspect()["Digest"]
    assert ARCHIVE.with_suffix(".digest").read_text().strip() == digest
    again = tmp_path / "again.tar"
    make_here(again, f"IMAGE_ARCHIVE={again}", **ELSEWHERE)
    for suffix in (".tar", ".cdx.json"):
        assert again.with_suffix(suffix).read_bytes() == ARCHIVE.with_suffix(suffix).read_bytes()


def test_it_names_no_folder_of_this_machine(root):
    assert with_build_paths(*root.rglob("*"), ARCHIVE.with_suffix(".cdx.json")) == []


def test_it_comes_with_checksums_and_an_sbom_of_its_packages(root):
    sbom = ARCHIVE.with_suffix(".cdx.json")
    assert checked_by(ARCHIVE.with_suffix(".sha256")) == {ARCHIVE.name, sbom.name}
    query = ("dpkg-query", "--show", "--showformat=${Version}")
    names = [file.name for file in (root / "var/lib/dpkg/status.d").iterdir()]
    assert versions_in(sbom) == {name: output(*query, name) for name in names}


def test_its_user_can_run_the_program(root):
    printed = output("chroot", "--userspec=65532:65532", root, "/usr/bin/runprobe", "--version")
    assert printed == runprobe("--version").stdout


def test_every_probe_attaches_from_inside_it(root):
    mounts = (f"mkdir -p {root}/{d}; mount --rbind /{d} {root}/{d}" for d in ("sys", "proc"))
    with cgroups.subtree() as scope:
        check = ("/usr/bin/runprobe", "check", "--format=json", "--cgroup-root", scope.path)
        found = json.loads(output(*with_mounts("\n".join(mounts)), "chroot", root, *check))
    assert {name for name, signal in found["signals"].items() if signal["ok"]} == set(SIGNALS)


def test_it_has_one_program_the_authorities_and_a_record_of_its_packages(root):
    assert [file.name for file in root.glob("**/*bin/*")] == ["runprobe"]
    assert (root / "etc/ssl/certs/ca-certificates.crt").read_text().count("BEGIN CERT") > 100
    records = {file.name for file in (root / "var/lib/dpkg/status.d").iterdir()}
    assert {"libc6", "libbpf1", "libssl3", "ca-certificates"} <= records


def test_the_chart_and_the_hook_name_this_version():
    assert f"\nappVersion: {VERSION}\n" in (CHART / "Chart.yaml").read_text()
    for name in ("polyaxon-hook.yaml", "kubernetes/runprobe.yaml"):
        images = re.findall(r"image: \"?([^\"\s]+)", (CHECKOUT / "deploy" / name).read_text())
        assert images == [f"registry.example.com/runprobe:{VERSION}"]
