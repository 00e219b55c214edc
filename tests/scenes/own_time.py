"""What a loop can spend its own time on, and the shapes of job that must not mislead."""

import concurrent.futures
import ctypes
import fcntl
import gc
import mmap
import multiprocessing
import os
import socket
import subprocess
import sys
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from stage import compute, play, stopwatch, timed

FORK = multiprocessing.get_context("fork")
ALL_ACCESS = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC


def steps(count, lose, seconds=0.02):
    for _ in range(count):
        compute(seconds)
        with stopwatch():
            lose()


def work(seconds="2"):
    compute(float(seconds))


def sleeps(count="30"):
    steps(int(count), lambda: time.sleep(0.04))


def gpu(library, how):
    wait = getattr(ctypes.CDLL(library), how)
    steps(40, lambda: wait(ctypes.c_long(50_000)))


def gpu_and_sleep(library):
    """The library's old return addresses are still on the stack below the sleep."""
    wait = ctypes.CDLL(library).sleep_for
    steps(30, lambda: (wait(ctypes.c_long(1)), time.sleep(0.05)), 0.01)


def page_faults():
    def touch():
        with mmap.mmap(-1, 64 << 20, mmap.MAP_PRIVATE) as memory:
            memory.madvise(mmap.MADV_NOHUGEPAGE)
            memory[::4096] = bytes(len(memory) // 4096)

    until = time.monotonic() + 2
    while time.monotonic() < until:
        steps(1, touch, 0.005)


def cold_code(disk):
    """As a large library that is not in memory yet: each fault is at another instruction."""
    with open(disk, "rb") as file:
        code = mmap.mmap(file.fileno(), 16 << 20, mmap.MAP_PRIVATE, ALL_ACCESS)
    start = ctypes.addressof(ctypes.c_char.from_buffer(code))
    for page in range(start, start + len(code), 4096):
        with stopwatch():
            ctypes.CFUNCTYPE(None)(page)()


def system_calls():
    with open("/dev/urandom", "rb", buffering=0) as source:
        buffer, until = bytearray(8 << 20), time.monotonic() + 2
        while time.monotonic() < until:
            steps(1, lambda: source.readinto(buffer))


def garbage():
    gc.disable()
    kept = [[number] for number in range(1_000_000)]
    until = time.monotonic() + 2.5
    while time.monotonic() < until and kept:
        steps(1, gc.collect, 0.04)


def hog():
    while True:
        sum(range(3000))


def gil():
    threading.Thread(target=hog, daemon=True).start()
    block = bytes(1 << 19)
    used, until = time.thread_time(), time.monotonic() + 2
    with stopwatch():
        while time.monotonic() < until:
            sum(range(30000))
            zlib.crc32(block)  # gives up the lock, as each of a library's calls does
    timed["lost"] -= time.thread_time() - used


def prints():
    steps(40, lambda: os.write(2, bytes(65536)))


def locks(path):
    with open(path) as file:
        steps(1, lambda: fcntl.flock(file, fcntl.LOCK_EX), 0.3)


def hangs():
    compute(0.3)
    print("hanging", flush=True)
    threading.Event().wait()


def hangs_on_each_other():
    ours, theirs = socket.socketpair()
    FORK.Process(target=lambda: (theirs.send(b"r"), theirs.recv(1)), daemon=True).start()
    ours.recv(1)
    compute(0.3)
    print("hanging", flush=True)
    ours.recv(1)


def launcher(*command):
    """It is a few percent busy, and older than its child."""
    with subprocess.Popen([sys.executable, "-B", __file__, *command]) as child:
        while child.poll() is None:
            compute(0.003)
            time.sleep(0.1)
    os._exit(child.returncode)


def pool(how):
    tasks = [0.05] * 80
    if how == "threads":
        with concurrent.futures.ThreadPoolExecutor(2) as executor:
            return list(executor.map(compute, tasks))
    with FORK.Pool(2) as workers:
        if how == "blocks":
            return workers.map(compute, tasks)
        if how == "streams":
            return list(workers.imap_unordered(compute, tasks))
        result = workers.map_async(compute, tasks)
        while not result.ready():
            time.sleep(0.01)


def produce(batches, seconds):
    while True:
        compute(seconds)
        batches.put("batch")


def start_loader(seconds):
    batches = FORK.Queue(2)
    FORK.Process(target=produce, args=(batches, float(seconds)), daemon=True).start()
    return batches


def loader(seconds):
    steps(40, start_loader(seconds).get, 0.03)


def loader_in_a_thread(seconds):
    loop = threading.Thread(target=loader, args=(seconds,))
    loop.start()
    loop.join()


def polled_loader(seconds, pause=0.002):
    def take():
        while batches.empty():
            if pause:
                time.sleep(pause)
        batches.get()

    batches = start_loader(seconds)
    steps(40, take, 0.03)


def spun_loader(seconds):
    polled_loader(seconds, 0)


def loader_of_a_gpu(seconds, count=40):
    """The loop uses next to no CPU time, as a launcher does."""
    batches, wait = start_loader(seconds), ctypes.CDLL(os.environ["STAND_IN_CUDA"]).sleep_for
    for _ in range(int(count)):
        wait(ctypes.c_long(30_000))
        with stopwatch():
            batches.get()


def waits_for_a_gpu():
    wait = ctypes.CDLL(os.environ["STAND_IN_CUDA"]).sleep_for
    for _ in range(1000):
        wait(ctypes.c_long(100_000))


def tools():
    """`timeout` makes each take as long on any machine."""
    steps(
        30, lambda: subprocess.run("timeout 0.12 gzip </dev/urandom >/dev/null", shell=True), 0.03
    )


def pause(seconds):
    time.sleep(seconds)


def twin_sleeps():
    """Only a caller and the length tell the one long sleep of a step from the many short ones."""

    def tick():
        pause(0.0005)

    def back_off():
        pause(0.05)

    steps(40, lambda: ([tick() for _ in range(3)], [back_off() for _ in range(1)]), 0.01)


def one_long_wait():
    """Each wait is for a lock, at the same depth of native code."""
    for _ in range(2000):
        threading.Event().wait(0.0002)
    joined = threading.Lock()
    joined.acquire()
    steps(1, lambda: joined.acquire(timeout=3), 0)


def joins_a_sleeper():
    worker = threading.Thread(target=lambda: [pause(0.1) for _ in range(1000)])
    worker.start()
    print(flush=True)
    worker.join()


def ranks():
    """The second is late for each meeting, as it sleeps."""
    meeting = FORK.Barrier(2)

    def rank(pause):
        for _ in range(90):
            compute(0.03)
            time.sleep(pause)
            meeting.wait()

    both = [FORK.Process(target=rank, args=(pause,)) for pause in (0, 0.04)]
    for process in both:
        process.start()
    for process in both:
        process.join()


def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as listening:
        threading.Timer(2, listening.shutdown).start()
        listening.serve_forever(0.1)


def descend(depth):
    return descend(depth - 1) if depth else sleeps()


def zig(depth):
    return zag(depth) if depth else descend(100)


def zag(depth):
    return zig(depth - 1)


def deep():
    zig(50)


def forks():
    for _ in range(25):
        if os.fork() == 0:
            os._exit(0)
        os.wait()


play(globals())
