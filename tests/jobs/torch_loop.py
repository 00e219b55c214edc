"""A plain PyTorch loop, with one fault or two. Its GPU is a stand-in libcuda.so.1."""

import ctypes
import io
import itertools
import logging.handlers
import os
import queue
import sys
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from stopwatch import run_case, seconds, spend_cpu, timing

NEEDS_SERVER = True
STEPS, GPU_US = 100, 25_000
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Store(BaseHTTPRequestHandler):
    requests = itertools.count()

    def do_GET(self):
        time.sleep(0.04 if "slow" in self.path else 0)
        refuses = "throttled" in self.path and next(self.requests) % 3 == 0
        self.send_response(503 if refuses else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


def serve(port):
    ThreadingHTTPServer(("127.0.0.1", port), Store).serve_forever()


if sys.argv[1] != "serve":
    import torch

    torch.set_num_threads(1)


def fetch(url):
    while True:
        try:
            return DIRECT.open(url).read()
        except urllib.error.HTTPError:
            time.sleep(0.25)


def decode(cpu_s):
    spend_cpu(cpu_s)


def loader_of(make, workers=2, steps=STEPS, **options):
    class Batches(torch.utils.data.Dataset):
        def __len__(self):
            return steps

        def __getitem__(self, index):
            make()
            return index

    return torch.utils.data.DataLoader(Batches(), None, num_workers=workers, **options)


def new_model(width=256):
    return torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(4)))


def train(loader, after_step=lambda model: None, waits=(), epochs=1):
    model, gpu = new_model(), ctypes.CDLL(os.environ["STAND_IN_CUDA"])
    optimizer, rows = torch.optim.SGD(model.parameters(), lr=0.01), torch.rand(128, 256)
    for epoch in range(epochs):
        if epoch == 1:  # the twin starts its workers once too
            seconds["lost"] = 0
        with timing(*waits):
            batches = iter(loader)
        while True:
            with timing(*waits):
                batch = next(batches, None)
            if batch is None:
                break
            optimizer.zero_grad()
            model(rows).square().mean().backward()
            optimizer.step()
            with timing("classes.gpu"):
                gpu.sleep_for(ctypes.c_long(GPU_US))
            after_step(model)


def losing(bad, *names):
    return ("lost", *names) if bad else ()


def cpu_loaders(bad, _):
    loader = loader_of(lambda: decode(0.075 if bad else 0.015), workers=1)
    train(loader, waits=losing(bad, "classes.worker", "phases.data"))


def decoding_in_the_loop(bad, _):
    loader = loader_of(lambda: decode(0.02), workers=0 if bad else 1, steps=150)
    train(loader, waits=losing(bad, "phases.data"))


def slow_store(bad, port):
    """The twin's store is as slow, and prefetching hides it."""
    url = f"http://127.0.0.1:{port}/slow"
    loader = loader_of(lambda: [fetch(url) for _ in range(4 if bad else 1)])
    train(loader, waits=losing(bad, "classes.network", "phases.data"))


def throttling_store(bad, port):
    url = f"http://127.0.0.1:{port}/{'throttled' if bad else 'quick'}"
    train(loader_of(lambda: fetch(url)), waits=losing(bad, "classes.timer", "phases.data"))


def restarting_workers(bad, _):
    options = {"persistent_workers": not bad, "worker_init_fn": lambda _: spend_cpu(0.25)}
    loader = loader_of(lambda: None, steps=10, **options)
    train(loader, waits=losing(bad, "phases.data"), epochs=14)


def synchronous_logger(bad, port):
    log, handler = logging.Logger("job"), logging.handlers.HTTPHandler(f"127.0.0.1:{port}", "/slow")
    if not bad:
        records = queue.Queue()
        logging.handlers.QueueListener(records, handler).start()
        handler = logging.handlers.QueueHandler(records)
    log.addHandler(handler)

    def log_step(_):
        with timing(*losing(bad, "classes.network", "phases.logging")):
            log.warning("a step is done")

    train(loader_of(lambda: None), log_step)


def two_faults(bad, port):
    def cool_down(_):
        with timing("classes.timer") if bad else timing():
            time.sleep(0.02 * bad)

    url = f"http://127.0.0.1:{port}/slow"
    loader = loader_of(lambda: [fetch(url) for _ in range(5 if bad else 1)])
    train(loader, cool_down, losing(bad, "classes.network"))


def frequent_checkpoints(bad, _):
    state, steps = {f"layer{i}": torch.rand(1 << 14) for i in range(400)}, itertools.count(1)

    def keep(_):
        if bad or next(steps) % 50 == 0:
            with timing(*losing(bad, "phases.checkpoint")):
                torch.save(state, io.BytesIO())

    train(loader_of(lambda: None), keep)


run_case(globals(), serve)
