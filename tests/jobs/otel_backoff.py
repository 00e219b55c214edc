"""An exporter in the main thread retries a closed port, and sleeps between the tries.
In the fixed twin the port is open."""

import json
import socket
import sys
import time

WHERE = "export_with_retries"


def step(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(i * i for i in range(5000))


def export_with_retries(address):
    for pause in (0.125, 0.25, 0.5, 0):
        try:
            with socket.create_connection(address) as peer:
                return peer.sendall(b"spans")
        except ConnectionRefusedError:
            time.sleep(pause)


def run(bad):
    lost = 0.0
    with socket.socket() as collector:
        collector.bind(("127.0.0.1", 0))
        if not bad:
            collector.listen(16)
        for _ in range(4):
            step(0.8)
            began = time.perf_counter()
            export_with_retries(collector.getsockname())
            lost += time.perf_counter() - began
    return lost


if __name__ == "__main__":
    start = time.perf_counter()
    lost = run(sys.argv[1] == "bad")
    print(json.dumps({"wall": time.perf_counter() - start, "lost": lost}))
