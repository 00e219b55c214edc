"""Start-up blocks on a reverse lookup sent to its own silent socket on loopback port 53.
The fixed twin skips the lookup. Both need a private network namespace."""

import json
import socket
import struct
import sys
import time

WHERE = "reverse_lookup"
RESOLVER = ("127.0.0.1", 53)


def step(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(i * i for i in range(5000))


def reverse_lookup(address):
    labels = address.split(".")[::-1] + ["in-addr", "arpa", ""]
    name = b"".join(bytes([len(label)]) + label.encode() for label in labels)
    query = struct.pack("!6H", 7, 0x0100, 1, 0, 0, 0) + name + struct.pack("!2H", 12, 1)
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.connect(RESOLVER)
        client.settimeout(2)
        for _ in range(2):
            client.send(query)
            try:
                return client.recv(512)
            except TimeoutError:
                continue


def run(bad):
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(RESOLVER)
        began = time.perf_counter()
        if bad:
            reverse_lookup("192.0.2.7")
        lost = time.perf_counter() - began
        for _ in range(62):
            step(0.05)
    return lost


if __name__ == "__main__":
    start = time.perf_counter()
    lost = run(sys.argv[1] == "bad")
    print(json.dumps({"wall": time.perf_counter() - start, "lost": lost}))
