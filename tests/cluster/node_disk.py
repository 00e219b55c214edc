"""A node's disk: Debian's systemd, containerd and runc, a kubelet, and their configuration."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from e2e.server import program
from vm import debian, images

PACKAGES = (
    *("systemd", "containerd", "runc", "containernetworking-plugins", "busybox-static"),
    *("base-passwd", "coreutils", "dash", "mount", "util-linux"),
)
SHELL_PORT = 2323
IMPORTED = "images-imported"
CONTAINERD = """\
version = 2
disabled_plugins = [{unused}]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{sandbox}"
disable_apparmor = true
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = {systemd}
"""
UNUSED_SNAPSHOTTERS = ("aufs", "btrfs", "devmapper", "zfs")
SERVICE = """\
[Unit]
DefaultDependencies=no
After={after}
[Service]
StandardOutput=append:/var/log/%N.log
Environment=GOGC=400
{settings}
"""


@dataclass(frozen=True)
class NodePlan:
    """A node is named after its cgroup driver. `number` gives it a subnet and one for its pods."""

    name: str
    kernel: str
    number: int

    @property
    def address(self) -> str:
        return f"10.53.{self.number}.2"

    @property
    def gateway(self) -> str:
        return f"10.53.{self.number}.1"

    @property
    def pod_subnet(self) -> str:
        return f"10.54.{self.number}.0/24"


@dataclass(frozen=True)
class Image:
    repository: str
    tag: str
    archive: Path

    def __str__(self) -> str:
        return f"{self.repository}:{self.tag}"


def debian_root() -> Path:
    def fill(root: Path) -> None:
        with debian.archive("bookworm", "amd64") as archive:
            archive.unpack(PACKAGES, root, dependencies=True, skip=images.DOCUMENTATION)
        for name in ("passwd", "group"):
            shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)

    return debian.cached("root-node", PACKAGES, fill)


def _kubelet_config(plan: NodePlan) -> dict:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "cgroupDriver": plan.name,
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        # Only the test's own network namespace reaches the node.
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        # Making an RSA key would take an emulated CPU many seconds.
        "tlsCertFile": "/etc/kubernetes/kubelet.crt",
        "tlsPrivateKeyFile": "/etc/kubernetes/kubelet.key",
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "localStorageCapacityIsolation": False,
        "runtimeRequestTimeout": "10m",
    }


def _cni_config(plan: NodePlan) -> dict:
    ipam = {"type": "host-local", "subnet": plan.pod_subnet, "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": "cni0", "isGateway": True, "ipam": ipam}
    return {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}


def _units(plan: NodePlan, loaded: list[Image]) -> dict[str, str]:
    def service(*settings: str, after: str = "") -> str:
        return SERVICE.format(after=after, settings="\n".join(settings))

    imports = (
        "ExecStart=ctr --namespace k8s.io images import --digests"
        f" --base-name {image.repository} /images/{image.archive.name}"
        for image in loaded
    )
    announce = f"ExecStart=sh -c 'echo {IMPORTED} >/dev/console'"
    kubelet = (
        "ExecStart=kubelet --config /etc/kubernetes/kubelet.yaml"
        " --kubeconfig /etc/kubernetes/kubeconfig"
        f" --hostname-override {plan.name} --node-ip {plan.address}"
    )
    services = {
        "containerd.service": service("Type=notify", "Delegate=yes", "ExecStart=containerd"),
        "images.service": service("Type=oneshot", *imports, announce, after="containerd.service"),
        "kubelet.service": service(kubelet, after="containerd.service"),
        "shell.service": service(f"ExecStart=busybox nc -ll -p {SHELL_PORT} -e /bin/sh"),
    }
    return services | {
        "node.target": f"[Unit]\nDefaultDependencies=no\nWants={' '.join(services)}\n"
    }


def _configuration(plan: NodePlan, loaded: list[Image]) -> dict[str, str]:
    unused = ", ".join(f'"io.containerd.snapshotter.v1.{name}"' for name in UNUSED_SNAPSHOTTERS)
    systemd = json.dumps(plan.name == "systemd")
    return {
        "containerd/config.toml": CONTAINERD.format(
            unused=unused, sandbox=loaded[0], systemd=systemd
        ),
        "kubernetes/kubelet.yaml": json.dumps(_kubelet_config(plan)),
        "cni/net.d/pods.conflist": json.dumps(_cni_config(plan)),
        "hostname": plan.name,
        "hosts": "127.0.0.1 localhost\n",
        "resolv.conf": f"nameserver {plan.gateway}\n",
        "machine-id": f"{plan.number + 1:032x}\n",
        "os-release": "ID=debian\n",
        # As much as all pods together, so that a busy kubelet is not a job's main fault.
        "systemd/system/system.slice": "[Slice]\nCPUWeight=40\n",
        "systemd/system.conf": "[Manager]\nDefaultTimeoutStartSec=infinity\n",
        **{f"systemd/system/{name}": text for name, text in _units(plan, loaded).items()},
    }


def build(plan: NodePlan, loaded: list[Image], credentials: dict[str, Path], folder: Path) -> Path:
    """The first image is also the sandbox's. `credentials` go to /etc/kubernetes by name."""
    root, disk = folder / "root", folder / "disk.img"
    shutil.copytree(debian_root(), root, symlinks=True)
    for generators in (
        "lib/systemd/system-generators",
        "lib/systemd/system-environment-generators",
    ):
        shutil.rmtree(root / generators, ignore_errors=True)
    for name in ("dev", "proc", "sys", "run", "tmp", "images", "var/log", "etc/kubernetes"):
        (root / name).mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(root / "var/run"):
        (root / "var/run").symlink_to("../run")
    for name, text in _configuration(plan, loaded).items():
        file = root / "etc" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        file.write_text(text)
    for name, file in credentials.items():
        shutil.copy(file, root / "etc/kubernetes" / name)
    for image in loaded:
        shutil.copy(image.archive, root / "images")
    shutil.copy(program("kubelet"), root / "usr/bin")
    debian.run("mkfs.ext4", "-q", "-O", "^has_journal,^metadata_csum", "-d", root, disk, "4G")
    shutil.rmtree(root)
    return disk
