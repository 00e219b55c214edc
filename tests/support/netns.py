"""Network namespaces of a test's own. Only a descriptor holds each, so none can be left behind."""

import contextlib
import ctypes
import os
import socket
import subprocess
import tempfile
from pathlib import Path

CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)
THIS_THREAD = "/proc/thread-self/ns/net"
BIND_AND_EXEC = (
    'for file in "$0"/*; do mount --bind "$file" "/etc/${file##*/}" || exit 125; done; exec "$@"'
)


def _check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def _coming_back():
    with open(THIS_THREAD) as home:
        try:
            yield
        finally:
            _check(LIBC.setns(home.fileno(), CLONE_NEWNET))


class Namespace:
    """Use as a context manager. `join` gives it `ipv4` and `ipv6`."""

    def __enter__(self):
        with _coming_back():
            _check(LIBC.unshare(CLONE_NEWNET))
            self._fd = os.open(THIS_THREAD, os.O_RDONLY)
        self.path = f"/proc/{os.getpid()}/fd/{self._fd}"
        self._files = tempfile.TemporaryDirectory()
        self.sysctl("ipv6/conf/default/accept_dad", 0)
        self.ip("link set lo up")
        return self

    def __exit__(self, *_):
        self._files.cleanup()
        os.close(self._fd)

    @contextlib.contextmanager
    def entered(self):
        """Sockets and processes that this thread makes meanwhile are inside."""
        with _coming_back():
            _check(LIBC.setns(self._fd, CLONE_NEWNET))
            yield

    def socket(self, family=socket.AF_INET, kind=socket.SOCK_STREAM):
        with self.entered():
            return socket.socket(family, kind)

    def address(self, family):
        return self.ipv4 if family == socket.AF_INET else self.ipv6

    def run(self, *command, **options):
        options = {"stdout": subprocess.PIPE, "text": True, "check": True, "timeout": 120} | options
        with self.entered():
            return subprocess.run([*map(str, command)], **options).stdout

    def wrap(self, command, resolv_conf=None):
        """`command`, to be run inside, with that text as its /etc/resolv.conf. /sys stays as is."""
        prefix = ["nsenter", f"--net={self.path}"]
        if resolv_conf is not None:
            etc = Path(tempfile.mkdtemp(dir=self._files.name))
            (etc / "resolv.conf").write_text(resolv_conf + "\n")
            (etc / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files dns\n")
            prefix += ["unshare", "--mount", "sh", "-c", BIND_AND_EXEC, etc]
        return [*map(str, (*prefix, *command))]

    def ip(self, *commands):
        self.run("ip", "-batch", "-", input="\n".join(commands) + "\n")

    def sysctl(self, name, value):
        """`name` is a path under /proc/sys/net."""
        with self.entered():
            Path("/proc/sys/net", name).write_text(str(value))

    def counters(self):
        """The kernel's own statistics, named as by nstat: TcpRetransSegs, TcpExtTCPTimeouts."""
        with self.entered():
            texts = [Path("/proc/thread-self/net", n).read_text() for n in ("snmp", "netstat")]
        rows = [line.split() for line in "".join(texts).splitlines()]
        return {
            names[0].rstrip(":") + name: int(value)
            for names, values in zip(rows[::2], rows[1::2], strict=True)
            for name, value in zip(names[1:], values[1:], strict=True)
        }

    def set_rules(self, hook, *rules, kind="filter"):
        """Replaces the nftables rules of one hook; with no rules, it clears them."""
        chain = f"inet test {kind}_{hook}"
        script = ["add table inet test"]
        script += [f"add chain {chain} {{ type {kind} hook {hook} priority -100; }}"]
        script += [f"flush chain {chain}", *(f"add rule {chain} {rule}" for rule in rules)]
        self.run("nft", "-f", "-", input="\n".join(script) + "\n")

    def lose(self, percent, match="meta l4proto tcp"):
        """Drops that share of arriving packets. A GSO packet goes as a whole."""
        chance = f"numgen random mod 1000 < {round(percent * 10)}" if percent < 100 else ""
        self.set_rules("input", f"{match} {chance} drop")


def join(near, far, subnet=0):
    """A veth pair, `veth<subnet>` at both ends, with 10.53.<subnet>.{1,2} and fd53:<subnet>::."""
    device = f"veth{subnet}"
    near.ip(f"link add {device} type veth peer name {device} netns {far.path}")
    for host, end in enumerate((near, far), start=1):
        ipv4, ipv6 = f"10.53.{subnet}.{host}", f"fd53:{subnet + 1}::{host}"
        end.ipv4, end.ipv6 = getattr(end, "ipv4", ipv4), getattr(end, "ipv6", ipv6)
        end.ip(
            f"address add {ipv4}/24 dev {device}",
            f"address add {ipv6}/64 dev {device} nodad",
            f"link set {device} address 02:53:00:00:{subnet:02x}:{host:02x} up",
            # No packet then waits for a neighbour to be found.
            *(
                f"neighbor add {prefix}{3 - host} lladdr 02:53:00:00:{subnet:02x}:{3 - host:02x}"
                f" dev {device}"
                for prefix in (ipv4[:-1], ipv6[:-1])
            ),
        )


@contextlib.contextmanager
def pair():
    """Two joined namespaces."""
    with Namespace() as near, Namespace() as far:
        join(near, far)
        yield near, far
