"""The benchmark's model server, its open-loop client, and the training job."""

import multiprocessing
import os
import random
import select
import socket
import struct
import time

import torch

from bench.job import FEATURES, loss_of, make_model

REQUEST = struct.Struct("I")
REQUEST_ROWS, STEP_ROWS = 8, 256
# A request is forward passes for this much CPU time, so a drifting host does not change the load.
REQUEST_CPU_S = 0.003
CYCLE_S, BURST_S = 2.0, 0.5
# Shares of the CPU that the requests would take if the server were alone.
BURST_LOAD, QUIET_LOAD, SUSTAINED_LOAD = 0.7, 0.05, 1.1


def serve(listener):
    model, rows = make_model().eval(), torch.rand(REQUEST_ROWS, FEATURES)
    connection, _ = listener.accept()
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with torch.inference_mode():
        while request := connection.recv(REQUEST.size, socket.MSG_WAITALL):
            end = time.thread_time() + REQUEST_CPU_S
            while time.thread_time() < end:
                model(rows).argmax(1)
            connection.sendall(request)


def train(steps):
    model, batch = make_model(), random.Random(0).randbytes(STEP_ROWS * FEATURES)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    while True:
        optimizer.zero_grad()
        loss_of(model, batch).backward()
        optimizer.step()
        steps.value += 1


def start(work, argument, cpu):
    def pinned():
        os.sched_setaffinity(0, [cpu])
        torch.set_num_threads(1)
        work(argument)

    process = multiprocessing.get_context("fork").Process(target=pinned, daemon=True)
    process.start()
    return process


def arrivals(seed, seconds, service_s, sustained=False):
    """Poisson, at a rate that is high for the last part of each cycle."""
    chance, times, now = random.Random(seed), [], 0
    peak = SUSTAINED_LOAD if sustained else BURST_LOAD
    while (now := now + chance.expovariate(peak / service_s)) < seconds:
        in_burst = now % CYCLE_S >= CYCLE_S - BURST_S
        if sustained or in_burst or chance.random() < QUIET_LOAD / BURST_LOAD:
            times.append(now)
    return times


class Client:
    def __init__(self, address):
        self.socket = socket.create_connection(address)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, number):
        self.socket.sendall(REQUEST.pack(number))

    def receive(self):
        return REQUEST.unpack(self.socket.recv(REQUEST.size, socket.MSG_WAITALL))[0]

    def latencies(self, times):
        """Each request is sent when it is due, whatever is unanswered, and is timed from then."""
        origin, sent, latencies = time.monotonic(), 0, []
        while len(latencies) < len(times):
            wait_s = times[sent] - (time.monotonic() - origin) if sent < len(times) else 60
            if wait_s <= 0:
                self.send(sent)
                sent += 1
            elif select.select([self.socket], [], [], wait_s)[0]:
                due = times[self.receive()]
                latencies.append(time.monotonic() - origin - due)
            elif sent == len(times):
                raise TimeoutError("the server stopped answering")
        return latencies
