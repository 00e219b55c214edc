"""Sockets that belong to a cgroup, for use in the test's own process."""

import contextlib
import socket
from socket import AF_INET, SOCK_STREAM

from support.paths import WORKLOADS

DEADLINE_S = 60


class PodSockets:
    """Use as a context manager. Its one process keeps the cgroup populated."""

    def __init__(self, cgroup, namespace):
        self._cgroup, self._namespace = cgroup, namespace

    def __enter__(self):
        self._open = contextlib.ExitStack()
        self._channel, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs, self._namespace.entered():
            self._maker = self._cgroup.spawn(WORKLOADS / "socket_maker", stdin=theirs)
        return self

    def __exit__(self, *_):
        self._open.close()
        self._channel.close()
        self._maker.wait(DEADLINE_S)

    def socket(self, family=AF_INET, kind=SOCK_STREAM):
        self._channel.send(bytes([family, kind]))
        _, (fd,), _, _ = socket.recv_fds(self._channel, 1, 1)
        self._channel.recv(1)
        return self._open.enter_context(socket.socket(fileno=fd))

    def connect(self, address, port, kind=SOCK_STREAM):
        made = self.socket(socket.AF_INET6 if ":" in address else AF_INET, kind)
        made.settimeout(DEADLINE_S)
        made.connect((address, port))
        return made
