"""A DNS server that logs each query. Labels in the name, in any order, choose its answer:

nxdomain, servfail, refused, notimp   that error; names under .local are NXDOMAIN too
drop, dropfirst                       no answer: ever, or to the first query of that name and type
delay-MS                              an answer after so many milliseconds
size-BYTES                            an answer padded to that size
truncate                              over UDP, an empty answer with the TC flag
flags-N                               these header flags set
bare                                  a header with no question
"""

import contextlib
import socket
import struct
import threading
import time
from dataclasses import dataclass

A, TXT, AAAA, OPT = 1, 16, 28, 41
RCODES = {"ok": 0, "servfail": 2, "nxdomain": 3, "notimp": 4, "refused": 5}
REPLY, TRUNCATED, RECURSION_DESIRED, RECURSION_AVAILABLE = 0x8000, 0x200, 0x100, 0x80
POINTER_TO_QUESTION = b"\xc0\x0c"


def encode_name(name):
    return b"".join(bytes([len(part)]) + part.encode() for part in name.split(".") if part) + b"\0"


def query(name, kind=A, ident=1, flags=RECURSION_DESIRED, edns=False):
    header = struct.pack("!6H", ident, flags, 1, 0, 0, edns)
    options = b"\0" + struct.pack("!HHIH", OPT, 4096, 0, 0) if edns else b""
    return header + encode_name(name) + struct.pack("!HH", kind, 1) + options


def framed(message):
    return struct.pack("!H", len(message)) + message


def read_framed(stream):
    """The next message of a connection's `makefile("rb")`; empty at its end."""
    return stream.read(int.from_bytes(stream.read(2), "big"))


def _question(message):
    labels, at = [], 12
    while message[at]:
        labels.append(message[at + 1 : at + 1 + message[at]].decode().lower())
        at += 1 + message[at]
    return labels, struct.unpack_from("!H", message, at + 1)[0], message[12 : at + 5]


def _record(kind, data):
    return POINTER_TO_QUESTION + struct.pack("!HHIH", kind, 1, 0, len(data)) + data


def _number(labels, key):
    return next((int(x.removeprefix(key)) for x in labels if x.startswith(key)), 0)


@dataclass
class Logged:
    name: str
    kind: int
    transport: str
    outcome: str  # a key of RCODES, or "drop"
    held_s: float = 0  # from reading the query to sending its answer


class DnsServer:
    """Use as a context manager. It serves UDP and TCP on one or all of a namespace's addresses.

    Names resolve to that namespace. `rename` maps a name to the one whose labels are obeyed.
    `sockets` makes its sockets, if they are to belong to a cgroup.
    """

    def __init__(self, namespace, port=53, rename=lambda name: name, sockets=None, address="::"):
        self.log, self.rename = [], rename
        self._namespace, self._port, self._sockets = namespace, port, sockets or namespace
        self._address, self._open, self._threads = address, [], []

    def __enter__(self):
        udp, tcp = self._bind(socket.SOCK_DGRAM), self._bind(socket.SOCK_STREAM)
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_FASTOPEN, 16)
        tcp.listen()
        self._start(self._serve_udp, udp)
        self._start(self._serve_tcp, tcp)
        return self

    def __exit__(self, *_):
        for each in self._open:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        for each in self._open:
            each.close()

    def _bind(self, kind):
        bound = self._sockets.socket(socket.AF_INET6, kind)
        self._open.append(bound)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind((self._address, self._port))
        return bound

    def _start(self, work, *arguments):
        def until_closed():
            with contextlib.suppress(OSError):
                work(*arguments)

        thread = threading.Thread(target=until_closed, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _serve_udp(self, udp):
        while (received := udp.recvfrom(4096))[1]:
            message, client = received
            self._handle(message, "udp", lambda reply, client=client: udp.sendto(reply, client))

    def _serve_tcp(self, listener):
        while True:
            connection, _ = listener.accept()
            self._open.append(connection)
            self._start(self._serve_connection, connection)

    def _serve_connection(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with connection, connection.makefile("rb") as stream:
            while message := read_framed(stream):
                self._handle(message, "tcp", lambda reply: connection.sendall(framed(reply)))

    def _outcome(self, labels, name, kind):
        if "dropfirst" in labels and not any((x.name, x.kind) == (name, kind) for x in self.log):
            return "drop"
        if labels[-1:] == ["local"]:
            return "nxdomain"
        return next((label for label in labels if label in (*RCODES, "drop")), "ok")

    def _handle(self, message, transport, send):
        began = time.monotonic()
        labels, kind, question = _question(message)
        name = ".".join(labels)
        labels = self.rename(name).split(".")
        entry = Logged(name, kind, transport, self._outcome(labels, name, kind))
        self.log.append(entry)
        if entry.outcome == "drop":
            return
        reply = message[:2] + self._answer(entry, labels, question)

        def answer(delay_s):
            if delay_s:
                time.sleep(delay_s)
            entry.held_s = time.monotonic() - began
            send(reply)

        if delay_ms := _number(labels, "delay-"):
            self._start(answer, delay_ms / 1000)
        else:
            answer(0)

    def _answer(self, entry, labels, question):
        """All that follows the id."""
        flags = _number(labels, "flags-") or RECURSION_DESIRED | RECURSION_AVAILABLE
        flags |= REPLY | RCODES[entry.outcome]
        if "bare" in labels:
            return struct.pack("!5H", flags, 0, 0, 0, 0)
        records = []
        if "truncate" in labels and entry.transport == "udp":
            flags |= TRUNCATED
        elif entry.outcome == "ok":
            records = self._records(entry.kind, _number(labels, "size-") - 12 - len(question))
        return struct.pack("!5H", flags, 1, len(records), 0, 0) + question + b"".join(records)

    def _records(self, kind, size):
        records = []
        if family := {A: socket.AF_INET, AAAA: socket.AF_INET6}.get(kind):
            records.append(_record(kind, socket.inet_pton(family, self._namespace.address(family))))
        if (padding := size - sum(map(len, records)) - 12) > 0:
            records.append(_record(TXT, bytes(padding)))
        return records
