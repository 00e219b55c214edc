"""Usage: contender.py serve|batch io|memory|network PLACE [NUMBER...]

`serve RATE BUSY_S QUIET_S BURSTS` makes small requests, one at a time, and prints each one's burst
and duration. `batch [BYTES_PER_S]` reads or sends all that it can. PLACE is a disk, or a host that
echoes on port 9000 and swallows on 9001.
"""

import itertools
import json
import mmap
import os
import random
import socket
import sys
import threading
import time

KIB, MIB = 1 << 10, 1 << 20
WORKING_SET = 64 * MIB
SO_MAX_PACING_RATE = 47
FLOWS = 4


def reader(resource, place, size):
    fd = os.open(place, os.O_RDONLY | (os.O_DIRECT if resource == "io" else 0))
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_RANDOM)
    blocks = os.lseek(fd, 0, os.SEEK_END) // size
    buffer, chance = mmap.mmap(-1, size), random.Random(fd)
    return lambda block=None: os.preadv(
        fd, [buffer], size * (chance.randrange(blocks) if block is None else block)
    )


def requester(resource, place):
    if resource == "io":
        return reader(resource, place, 4 * KIB)
    if resource == "memory":
        read = reader(resource, place, 256 * KIB)
        blocks = itertools.cycle(range(WORKING_SET // (256 * KIB)))
        for _ in range(2 * WORKING_SET // (256 * KIB)):
            read(next(blocks))
        return lambda: read(next(blocks))
    peer = socket.create_connection((place, 9000))
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return lambda: (peer.sendall(bytes(500)), peer.recv(500, socket.MSG_WAITALL))


def serve(resource, place, rate, busy_s, quiet_s, bursts):
    request, took = requester(resource, place), []
    print("ready", flush=True)
    sys.stdin.readline()
    for burst in range(int(bursts)):
        end = time.monotonic() + busy_s
        while (begun := time.monotonic()) < end:
            request()
            took.append((burst, time.monotonic() - begun))
            time.sleep(max(begun + 1 / rate - time.monotonic(), 0))
        time.sleep(quiet_s)
    print(json.dumps(took))


def sender(place, bytes_per_s):
    peer, block = socket.create_connection((place, 9001)), bytes(64 * KIB)
    if bytes_per_s:
        peer.setsockopt(socket.SOL_SOCKET, SO_MAX_PACING_RATE, int(bytes_per_s / FLOWS))
    return lambda: os.write(peer.fileno(), block)


def batch(resource, place, bytes_per_s=0):
    def forever(work):
        end = time.monotonic() + 600
        while time.monotonic() < end:
            work()

    if resource == "network":
        works = [sender(place, bytes_per_s) for _ in range(FLOWS)]
    elif resource == "io":
        works = [reader(resource, place, 128 * KIB) for _ in range(16)]
    else:
        works = [reader(resource, place, MIB)]
    for work in works[1:]:
        threading.Thread(target=forever, args=(work,), daemon=True).start()
    forever(works[0])


if __name__ == "__main__":
    role, *words = sys.argv[1:]
    {"serve": serve, "batch": batch}[role](*words[:2], *map(float, words[2:]))
