"""OTLP receivers on loopback that decode with the official schema and answer from a script."""

import base64
import contextlib
import gzip
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from google.protobuf import any_pb2, duration_pb2, json_format
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics_service
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as trace_service

PATIENCE_S = 60
REQUESTS = {
    "traces": trace_service.ExportTraceServiceRequest,
    "metrics": metrics_service.ExportMetricsServiceRequest,
}
GRPC_CODES = {code.value[0]: code for code in grpc.StatusCode}


def parse_otlp_json(text, signal):
    """Protobuf's strict parser, after the one change that OTLP makes: ids are hex."""

    def ids_to_base64(fields):
        for key in {"traceId", "spanId"} & fields.keys():
            fields[key] = base64.b64encode(bytes.fromhex(fields[key])).decode()
        return fields

    return json_format.ParseDict(json.loads(text, object_hook=ids_to_base64), REQUESTS[signal]())


def length_delimited(number, data):
    assert len(data) < 128
    return bytes([number << 3 | 2, len(data)]) + data


@dataclass
class Reply:
    status: int = 0  # an HTTP status or a gRPC code; 0 for success
    message: str = ""
    rejected: int = 0
    delay_s: int | None = None
    body: bytes | None = None
    gate: threading.Event | None = None  # the answer waits for it
    hang_up: bool = False

    def response(self, signal):
        if signal == "traces":
            partial = {"rejected_spans": self.rejected, "error_message": self.message}
            return trace_service.ExportTraceServiceResponse(partial_success=partial)
        partial = {"rejected_data_points": self.rejected, "error_message": self.message}
        return metrics_service.ExportMetricsServiceResponse(partial_success=partial)

    def rpc_status(self):
        status = bytes([1 << 3, self.status]) + length_delimited(2, self.message.encode())
        if self.delay_s is None:
            return status
        delay = duration_pb2.Duration(seconds=self.delay_s).SerializeToString()
        detail = any_pb2.Any(
            type_url="type.googleapis.com/google.rpc.RetryInfo", value=length_delimited(1, delay)
        )
        return status + length_delimited(3, detail.SerializeToString())


@dataclass
class Call:
    signal: str
    path: str
    headers: dict
    request: object
    reply: Reply = None
    at: float = field(default_factory=time.monotonic)


class Receiver:
    """Answers with `script`, one reply a call, and then as `judge` says: with `default`."""

    def __init__(self):
        self.calls, self.script, self.default = [], [], Reply()
        self.closing = threading.Event()

    def judge(self, call):
        return self.default

    def answer(self, call):
        call.reply = self.script.pop(0) if self.script else self.judge(call)
        self.calls.append(call)
        while call.reply.gate and not call.reply.gate.wait(0.01) and not self.closing.is_set():
            pass
        return call.reply

    def accepted(self, signal):
        return [
            call.request
            for call in self.calls
            if call.signal == signal and not call.reply.status and not call.reply.hang_up
        ]

    def spans(self):
        return [
            span
            for request in self.accepted("traces")
            for group in request.resource_spans
            for span in group.scope_spans[0].spans
        ]

    def metrics(self):
        return [
            metric
            for request in self.accepted("metrics")
            for group in request.resource_metrics
            for metric in group.scope_metrics[0].metrics
        ]


class HttpHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        signal = "metrics" if "metrics" in self.path else "traces"
        kinds = {"application/json": True, "application/x-protobuf": False}
        as_json = kinds[self.headers["Content-Type"]]
        request = parse_otlp_json(body, signal) if as_json else REQUESTS[signal].FromString(body)
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.receiver.answer(Call(signal, self.path, headers, request))
        self.close_connection = reply.hang_up
        if not reply.hang_up:
            with contextlib.suppress(ConnectionError):  # the client may have given up
                self.send(reply, reply.body or self.encode(reply, signal, as_json))

    def encode(self, reply, signal, as_json):
        if reply.status:
            as_text = json.dumps({"message": reply.message}).encode()
            return as_text if as_json else length_delimited(2, reply.message.encode())
        response = reply.response(signal)
        if as_json:
            return json_format.MessageToJson(response).encode()
        return response.SerializeToString()

    def send(self, reply, body):
        self.send_response(reply.status or 200)
        if reply.delay_s is not None:
            self.send_header("Retry-After", str(reply.delay_s))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class HttpReceiver(Receiver):
    UNAVAILABLE, INVALID = 503, 400

    def __init__(self, certs=None, require_client=False, port=0):
        super().__init__()
        self.server = ThreadingHTTPServer(("127.0.0.1", port), HttpHandler)
        self.server.receiver = self
        if certs:
            context = certs.server_context(require_client)
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        self.port = self.server.server_port
        self.url = f"{'https' if certs else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.server.shutdown()
        self.server.server_close()


class GrpcReceiver(Receiver, grpc.GenericRpcHandler):
    UNAVAILABLE, INVALID = 14, 3
    METHODS = {
        "/opentelemetry.proto.collector.trace.v1.TraceService/Export": "traces",
        "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export": "metrics",
    }

    def __init__(self, certs=None, require_client=False, port=0):
        super().__init__()
        self.server = grpc.server(ThreadPoolExecutor(4), handlers=[self])
        if certs:
            identity = (certs.server_key.read_bytes(), certs.server_cert.read_bytes())
            roots = certs.ca.read_bytes() if require_client else None
            credentials = grpc.ssl_server_credentials([identity], roots, require_client)
            self.port = self.server.add_secure_port(f"127.0.0.1:{port}", credentials)
        else:
            self.port = self.server.add_insecure_port(f"127.0.0.1:{port}")
        self.url = f"{'https' if certs else 'http'}://127.0.0.1:{self.port}"
        self.server.start()

    def service(self, details):
        signal = self.METHODS[details.method]

        def export(request, context):
            headers = dict(context.invocation_metadata())
            reply = self.answer(Call(signal, details.method, headers, request))
            if reply.status:
                context.set_trailing_metadata([("grpc-status-details-bin", reply.rpc_status())])
                context.abort(GRPC_CODES[reply.status], reply.message)
            return reply.body or reply.response(signal).SerializeToString()

        return grpc.unary_unary_rpc_method_handler(export, REQUESTS[signal].FromString)

    def close(self):
        self.closing.set()
        self.server.stop(0).wait()
