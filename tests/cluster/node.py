"""A QEMU guest that is a Kubernetes node."""

import contextlib
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

from cluster import node_disk
from cluster.node_disk import Image, NodePlan
from support.netns import Namespace
from vm import debian, images, qemu

MODULES = (
    *("virtio_pci", "virtio_rng", "virtio_blk", "virtio_net", "crc32c_generic", "ext4"),
    *("overlay", "veth", "bridge"),
)
MEMORY_MB = 1536
LOG_LINES_SHOWN = 25


class Node:
    def __init__(self, plan: NodePlan, guest: subprocess.Popen, console: Path):
        self.name, self.address, self.gateway = plan.name, plan.address, plan.gateway
        self._guest, self._console = guest, console

    def shell(self, script: str) -> str:
        """The output of a script that the node runs as root. It has busybox."""
        with socket.create_connection((self.address, node_disk.SHELL_PORT), timeout=120) as shell:
            shell.sendall(f"exec 2>&1\n{script}\nexit\n".encode())
            with shell.makefile(errors="replace") as output:
                return output.read()

    def has_its_images(self) -> bool:
        return node_disk.IMPORTED in self._console.read_text(errors="replace")

    def assert_alive(self) -> None:
        assert self._guest.poll() is None, self._console.read_text(errors="replace")

    def logs(self) -> str:
        console = self._console.read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:]
        with contextlib.suppress(OSError):
            console.append(self.shell(f"tail -n {LOG_LINES_SHOWN} /var/log/*.log"))
        return "\n".join([f"Node {self.name}:", *console])


@contextlib.contextmanager
def run_node(
    plan: NodePlan, network: Namespace, loaded: list[Image], credentials: dict, folder: Path
) -> Iterator[Node]:
    """Starts the guest, and does not wait for it. The caller must be inside `network`."""
    folder.mkdir()
    tap, console = f"tap{plan.number}", folder / "console"
    console.touch()
    network.ip(
        f"tuntap add {tap} mode tap",
        f"address add {plan.gateway}/24 dev {tap}",
        f"link set {tap} up",
        f"route add {plan.pod_subnet} via {plan.address}",
    )
    tree = images.kernel_tree(plan.kernel)
    settings = f"address={plan.address} gateway={plan.gateway}\n"
    init = Path(__file__).with_name("node-init.sh")
    initramfs = images.build_initramfs(tree, settings, folder, init, MODULES)
    disk = node_disk.build(plan, loaded, credentials, folder)
    # A second CPU would bring the race of qemu.hit_stale_breakpoint.
    command = qemu.command("amd64", tree / "vmlinux", initramfs, MEMORY_MB, console, cpus=1)
    command += [*qemu.disk(disk), *qemu.network(tap)]
    tied = [debian.program("setpriv"), "--pdeathsig", "KILL", *command]
    with subprocess.Popen(tied, stdin=subprocess.DEVNULL) as guest:
        try:
            yield Node(plan, guest, console)
        finally:
            guest.kill()
            disk.unlink()
