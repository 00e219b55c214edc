"""A PyTorch job with a fixed amount of work: a compute-bound loop and two light loaders."""

import datetime
import itertools
import mmap
import os
import socket
import threading
import time

import torch
import torch.distributed as distributed

from bench.job_spec import CHECKPOINTS, LOADERS, REQUESTS_PER_BATCH, SHARD_COUNT, SHARD_SIZE
from demo.train import name_worker, request

FEATURES, HIDDEN, LAYERS, CLASSES = 64, 256, 7, 8


def read_shard(path, number):
    """Past the page cache, as with a data set that is larger than memory."""
    with (
        open(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file,
        mmap.mmap(-1, SHARD_SIZE) as aligned,
    ):
        file.seek(number * SHARD_SIZE)
        return aligned[: file.readinto(aligned)]


def fetch_shard(url, number):
    return request(f"{url}/{number:03}.shard")


class Batches(torch.utils.data.Dataset):
    """A batch is bytes, which cost less than a tensor to pass between processes."""

    def __init__(self, job):
        self.job = job

    def __len__(self):
        return self.job.steps

    def __getitem__(self, step):
        job, size = self.job, self.job.rows * FEATURES
        if job.read_midway and step == job.steps // 2:
            read_shard(job.read_midway, 0)
        if not job.data.startswith("http://"):
            return read_shard(job.data, step % SHARD_COUNT)[:size]
        parts = (fetch_shard(job.data, (step + i) % SHARD_COUNT) for i in range(REQUESTS_PER_BATCH))
        return b"".join(part[: size // REQUESTS_PER_BATCH] for part in parts)


def make_model():
    widths = itertools.pairwise([FEATURES, *[HIDDEN] * (LAYERS + 1), CLASSES])
    layers = [part for pair in widths for part in (torch.nn.Linear(*pair), torch.nn.ReLU())]
    return torch.nn.Sequential(*layers[:-1])


def loss_of(model, batch):
    rows = torch.frombuffer(bytearray(batch), dtype=torch.uint8).view(-1, FEATURES) / 127.5 - 1
    brightest_part = rows.view(len(rows), CLASSES, -1).sum(2).argmax(1)
    return torch.nn.functional.cross_entropy(model(rows), brightest_part)


def average_gradients(model, job):
    gradients = [parameter.grad for parameter in model.parameters()]
    flat = torch.nn.utils.parameters_to_vector(gradients)
    work = distributed.all_reduce(flat, async_op=True)
    while job.spin and not work.is_completed():
        os.sched_yield()
    work.wait()
    torch.nn.utils.vector_to_parameters(flat / job.world_size, gradients)


def save_checkpoint(model, path):
    with open(path, "wb") as file:
        torch.save(model.state_dict(), file)
        file.flush()
        os.fsync(file.fileno())


def wait_for_port(address):
    while True:
        try:
            return socket.create_connection(address).close()
        except (socket.gaierror, ConnectionRefusedError):
            time.sleep(0.05)


def meet_peers(job):
    # PyTorch's own retries come a second apart, which would add that much noise.
    if job.master and (job.rank or job.world_size == 1):
        wait_for_port(tuple(job.master))
    if job.world_size > 1:
        distributed.init_process_group(
            "gloo",
            "tcp://{}:{}".format(*job.master),
            datetime.timedelta(minutes=2),
            job.world_size,
            job.rank,
        )


def train(job):
    torch.manual_seed(0)
    torch.set_num_threads(job.threads)
    loader = torch.utils.data.DataLoader(
        Batches(job), None, num_workers=LOADERS, collate_fn=bytes, worker_init_fn=name_worker
    )
    batches = iter(loader)  # forks, so it comes before any thread
    for _ in range(job.idle_threads):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    meet_peers(job)
    tracker = job.tracker and socket.create_connection(tuple(job.tracker))
    model = make_model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step, batch in enumerate(batches, start=1):
        optimizer.zero_grad()
        loss = loss_of(model, batch)
        loss.backward()
        if job.world_size > 1:
            average_gradients(model, job)
        optimizer.step()
        if tracker:
            tracker.sendall(f"{step} {loss.item()}\n".encode())
            tracker.recv(1)
        if job.checkpoint and step % max(job.steps // CHECKPOINTS, 1) == 0:
            save_checkpoint(model, job.checkpoint)
    if job.world_size > 1:
        distributed.barrier()
