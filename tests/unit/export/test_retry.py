"""Receivers that fail, refuse or hang."""

import socket
import threading

import pytest

from support.otlp_peers import Reply
from support.otlp_samples import COUNTER, metric, point, snapshot, span
from support.waiting import wait_for

BOTH = pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
ALL = pytest.mark.parametrize("protocol", ["http/protobuf", "http/json", "grpc"])
PASSING = {
    "http/protobuf": [Reply(hang_up=True), Reply(502, body=b"<html>Bad gateway</html>")]
    + [Reply(status) for status in (408, 429, 503, 504)],
    "grpc": [Reply(8, delay_s=0)] + [Reply(code) for code in (1, 4, 10, 11, 14, 15)],
}
FINAL = {
    "http/protobuf": [Reply(400), Reply(422), Reply(body=bytes(4 * 2**20 + 1))],
    "grpc": [Reply(3)],
}


@BOTH
def test_passing_failures_are_retried_with_the_same_span(receiver, exporter, protocol):
    peer = receiver(protocol)
    sender = exporter(peer)
    for number, failure in enumerate(PASSING[protocol], 1):
        peer.calls, peer.script = [], [failure]
        sender.add_spans(span(number))
        assert sender.flush() == "", failure
        assert peer.spans() == [span(number)]
        assert peer.calls[0].request == peer.calls[1].request
    assert sender.health("retries_total") == len(PASSING[protocol])


@BOTH
def test_final_failures_are_dropped_and_do_not_block_the_rest(receiver, exporter, protocol):
    peer = receiver(protocol)
    peer.script = [*FINAL[protocol]]
    failures = len(peer.script)
    sender = exporter(peer, BSP_MAX_EXPORT_BATCH_SIZE=1)
    sender.add_spans(*map(span, range(1, failures + 2)))
    assert sender.flush().startswith(f"{failures} of {failures + 1} spans did not reach")
    assert len(peer.calls) == failures + 1
    assert sender.health("dropped_total", error_type="refused") == failures
    assert sender.log().count("are refused") == 1


@ALL
def test_a_refusal_is_quoted_safely(receiver, exporter, protocol):
    peer = receiver(protocol)
    peer.script = [Reply(peer.INVALID, "bad \x1b[2J token s3cret-s3cret")]
    sender = exporter(peer, EXPORTER_OTLP_HEADERS="authorization=Bearer s3cret-s3cret")
    sender.add_spans(span())
    for text in (sender.flush(), sender.log()):
        assert "bad ?[2J token [...]" in text
        assert "s3cret" not in text


@ALL
def test_partial_success_is_counted_and_not_resent(receiver, exporter, protocol):
    peer = receiver(protocol)
    peer.default = Reply(rejected=2, message="too old")
    sender = exporter(peer, BSP_SCHEDULE_DELAY=3_600_000)
    sender.add_spans(span(1), span(2), span(3))
    sender.add_metrics(snapshot(9, metric("total", COUNTER, point(1))))
    where = f"did not reach 127.0.0.1:{peer.port} (too old)"
    assert sender.flush() == f"2 of 3 spans {where}; 1 of 1 metric points {where}"
    assert len(peer.calls) == 2
    assert (sender.health("exported_total"), sender.health("rejected_total")) == (1, 2)


def test_a_message_with_nothing_rejected_is_a_warning(receiver, exporter):
    peer = receiver()
    peer.default = Reply(message="deprecated")
    sender = exporter(peer)
    sender.add_spans(span())
    assert sender.flush() == ""
    assert "with a warning: deprecated" in sender.log()


@BOTH
def test_the_servers_delay_is_kept_even_at_exit(receiver, exporter, protocol):
    peer = receiver(protocol)
    peer.script = [Reply(peer.UNAVAILABLE, delay_s=1), Reply(peer.UNAVAILABLE, "busy", delay_s=200)]
    sender = exporter(peer)
    sender.add_spans(span())
    assert sender.flush(150).endswith(": busy)")
    first, second = peer.calls
    assert second.at - first.at >= 1


@BOTH
def test_spans_wait_for_a_receiver_that_starts_late(receiver, exporter, protocol):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        sender = exporter(
            EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{port}",
            EXPORTER_OTLP_PROTOCOL=protocol,
            BSP_MAX_QUEUE_SIZE=3,
        )
        sender.add_spans(*map(span, range(1, 6)))
        wait_for(lambda: sender.health("retries_total") >= 2, "two retries")
    peer = receiver(protocol, port=port)
    assert sender.flush().startswith("2 of 5 spans")
    assert peer.spans() == [span(1), span(2), span(3)]
    assert sender.health("dropped_total", error_type="queue_full") == 2
    news = ["being dropped", "will be retried", "delivered again"]
    assert [sender.log().count(text) for text in ["\n", *news]] == [3, 1, 1, 1]


def test_the_queue_is_bounded_in_bytes(receiver, exporter):
    peer = receiver()
    peer.default = Reply(gate=threading.Event())
    sender = exporter(peer)
    for number in range(1, 19):
        sender.add_spans(span(number, status={"code": 2, "message": "x" * 10**6}))
    assert sender.health("queue_depth") == 16
    assert sender.health("dropped_total", error_type="queue_full") == 2


@BOTH
def test_an_attempt_times_out(receiver, exporter, protocol):
    peer = receiver(protocol)
    peer.default = Reply(gate=threading.Event())
    sender = exporter(peer, EXPORTER_OTLP_TRACES_TIMEOUT=50, BSP_SCHEDULE_DELAY=0)
    sender.add_spans(span())
    wait_for(lambda: sender.health("retries_total") > 0, "a retry")
    assert sender.health("queue_depth") == 1


@BOTH
def test_hung_traces_hold_up_neither_metrics_nor_exit(receiver, exporter, protocol):
    hung, well = receiver(protocol), receiver(protocol)
    hung.default = Reply(gate=threading.Event())
    sender = exporter(
        well, EXPORTER_OTLP_TRACES_ENDPOINT=hung.url, EXPORTER_OTLP_TIMEOUT=0, BSP_SCHEDULE_DELAY=0
    )
    sender.add_spans(span())
    wait_for(lambda: hung.calls, "a request")
    sender.add_metrics(snapshot(9, metric("total", COUNTER, point(1))))
    wait_for(lambda: sender.health("exported_total", "metrics") == 1, "the metrics' export")
    assert sender.flush(0) == (
        f"1 of 1 spans did not reach 127.0.0.1:{hung.port} (no answer in time)"
    )
    sender.close()
