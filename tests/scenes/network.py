"""A loop that waits for a peer outside the run. Each takes the peer's host and port."""

import asyncio
import contextlib
import multiprocessing
import socket
import time

from stage import compute, play, queued_s, stopwatch, timed


def exchange(peer, size=2):
    peer.sendall(b"request\n")
    while size > 0:
        size -= len(peer.recv(1 << 20))


def new_connections(host, port, count="30", timeout=None):
    for _ in range(int(count)):
        compute(0.01)
        with stopwatch(), socket.create_connection((host, int(port)), timeout) as peer:
            exchange(peer)


def polled_connections(host, port):
    new_connections(host, port, timeout=30)


def one_connection(host, port, count="30"):
    with socket.create_connection((host, int(port))) as peer:
        for _ in range(int(count)):
            compute(0.002)
            with stopwatch():
                exchange(peer)


def downloads(host, port, size):
    used, until = time.thread_time() + queued_s(), time.monotonic() + 2
    with socket.create_connection((host, int(port))) as peer:
        while time.monotonic() < until:
            with stopwatch():
                exchange(peer, int(size))
    timed["lost"] -= time.thread_time() + queued_s() - used


def event_loop(host, port):
    async def fetch_all():
        for _ in range(30):
            compute(0.01)
            with stopwatch():
                reader, writer = await asyncio.open_connection(host, int(port))
                writer.write(b"request\n")
                await reader.readexactly(2)
                writer.close()

    asyncio.run(fetch_all())


def two_peers(host, port, late_port):
    """One exchange with the first, and then a wait for the second to come up."""
    one_connection(host, port, count="1")
    with stopwatch("late"):
        socket.create_connection((host, int(late_port))).close()


def late_batch(host, port, early="0"):
    """Another worker delivers `early` batches and then only listens, as a DataLoader's may."""
    fork = multiprocessing.get_context("fork")
    batches = fork.SimpleQueue()

    def fetch():
        with contextlib.suppress(socket.gaierror):
            one_connection(host, port, count="1")
        batches.put("batch")

    def deliver_early():
        for _ in range(int(early)):
            compute(0.1)
            batches.put("batch")
        socket.create_server(("127.0.0.1", 0)).accept()

    for work in fetch, deliver_early:
        fork.Process(target=work, daemon=True).start()
    for _ in range(int(early)):
        batches.get()
    with stopwatch():
        batches.get()


play(globals())
