#!/usr/bin/python3
"""A small PyTorch job. Each step trains on a shard from disk and one from an HTTP server.

A shard is rows of 1024 bytes. The server has the same shard names as the folder, and takes
checkpoints by PUT. The last line of output has the loss and the wall time of the training loop.
"""

import argparse
import io
import mmap
import os
import time
import urllib.request
from pathlib import Path

import torch

FEATURES, HIDDEN, CLASSES = 1024, 32, 8
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def read_from_disk(path):
    """Past the page cache, as with a data set that is larger than memory."""
    with (
        open(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file,
        mmap.mmap(-1, path.stat().st_size) as aligned,
    ):
        return aligned[: file.readinto(aligned)]


def request(url, body=None):
    sent = urllib.request.Request(url, body, method="PUT" if body else "GET")
    with DIRECT.open(sent, timeout=120) as reply:
        return reply.read()


class Batches(torch.utils.data.Dataset):
    def __init__(self, folder, url, steps):
        self.paths, self.url, self.steps = sorted(folder.glob("*.shard")), url, steps

    def __len__(self):
        return self.steps

    def __getitem__(self, step):
        local, remote = (self.paths[(2 * step + i) % len(self.paths)] for i in range(2))
        data = bytearray(read_from_disk(local) + request(f"{self.url}/{remote.name}"))
        rows = torch.frombuffer(data, dtype=torch.uint8).view(-1, FEATURES) / 127.5 - 1
        # The class is the brightest part of the row.
        return rows, rows.view(len(rows), CLASSES, -1).sum(2).argmax(1)


def name_worker(_):
    """PyTorch 2.4 and later do this themselves."""
    Path("/proc/thread-self/comm").write_text("pt_data_worker")


def save_checkpoint(model, url):
    checkpoint = io.BytesIO()
    torch.save(model.state_dict(), checkpoint)
    request(f"{url}/checkpoint", checkpoint.getvalue())


def train(batches, options):
    """Returns each step's loss."""
    model = torch.nn.Sequential(
        torch.nn.Linear(FEATURES, HIDDEN), torch.nn.ReLU(), torch.nn.Linear(HIDDEN, CLASSES)
    )
    optimizer, losses = torch.optim.Adam(model.parameters()), []
    for step, (rows, classes) in enumerate(batches, start=1):
        loss = torch.nn.functional.cross_entropy(model(rows), classes)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if step % options.checkpoint_every == 0:
            save_checkpoint(model, options.url)
    return losses


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--shards", type=Path, required=True, metavar="DIR")
    add("--url", required=True)
    add("--steps", type=positive, default=100)
    add("--workers", type=positive, default=2, help="DataLoader processes")
    add("--threads", type=positive, default=1, help="threads of the training loop")
    add("--checkpoint-every", type=positive, default=25, metavar="STEPS")
    options = parser.parse_args()
    if not any(options.shards.glob("*.shard")):
        parser.error(f"{options.shards} has no *.shard files")
    return options


def main():
    options = parse_arguments()
    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    batches = torch.utils.data.DataLoader(
        Batches(options.shards, options.url, options.steps),
        batch_size=None,
        num_workers=options.workers,
        worker_init_fn=name_worker,
    )
    started = time.monotonic()
    losses = train(batches, options)
    wall_s = time.monotonic() - started
    print(f"{len(losses)} steps, loss {losses[0]:.3f} -> {losses[-1]:.3f}, {wall_s:.2f} s")


if __name__ == "__main__":
    main()
