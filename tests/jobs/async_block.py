"""A FastAPI `async def` handler calls a feature store with a blocking client, which stops the event
loop. The fixed twin awaits the same calls to the same store. `serve` is the store, and also sends
the load."""
# ruff: noqa: E402 - its clock starts before the slow imports

import asyncio
import json
import socket
import sys
import time

START = time.perf_counter()

import httpx
import numpy as np
import uvicorn
from fastapi import FastAPI

WHERE = "fetch_features"
NEEDS_SERVER = True
REQUESTS, PER_SECOND, STORE_SECONDS = 120, 24, 0.045


async def serve(port):
    async def predict(delay):
        await asyncio.sleep(delay)
        reader, writer = await asyncio.open_connection("127.0.0.1", port + 1)
        writer.write(b"GET /predict HTTP/1.1\r\nHost: model\r\nConnection: close\r\n\r\n")
        await reader.read()
        writer.close()

    async def answer(reader, writer):
        try:
            while request := await reader.readuntil(b"\r\n\r\n"):
                await asyncio.sleep(STORE_SECONDS)
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
                if b"/ready" in request:
                    await asyncio.gather(*(predict(0.2 + i / PER_SECOND) for i in range(REQUESTS)))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    await (await asyncio.start_server(answer, "127.0.0.1", port)).serve_forever()


def run(bad, port):
    app, store, weights = FastAPI(), f"http://127.0.0.1:{port}", np.random.rand(128, 128)
    blocking, awaiting = httpx.Client(trust_env=False), httpx.AsyncClient(trust_env=False)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    lost, served = 0.0, 0

    def fetch_features():
        nonlocal lost
        began = time.perf_counter()
        blocking.get(store + "/features")
        lost += time.perf_counter() - began

    @app.get("/predict")
    async def predict():
        nonlocal served
        if bad:
            fetch_features()
        else:
            await awaiting.get(store + "/features")
        served += 1
        server.should_exit = served == REQUESTS
        return float(np.tanh(weights @ weights[0]).sum())

    listener = socket.create_server(("127.0.0.1", port + 1))
    httpx.get(store + "/ready", trust_env=False)
    server.run([listener])
    return lost


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        sys.exit(asyncio.run(serve(int(sys.argv[2]))))
    lost = run(sys.argv[1] == "bad", int(sys.argv[2]))
    print(json.dumps({"wall": time.perf_counter() - START, "lost": lost}))
