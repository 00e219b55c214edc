"""An exporter with a store, and receivers that outlast it. A tick stands for a second."""

from support.otlp_peers import Reply
from support.otlp_samples import attrs, span
from support.waiting import wait_for

AGENT = {"service.instance.id": 'cluster "a"/node-1'}
EXEC = {"service.instance.id": AGENT["service.instance.id"] + "/exec-7"}
RUN_TRACE, PADDING = -1, attrs(padding="x" * 1000)


class Rig:
    def __init__(self, make_peer, exporter, store):
        self._make_peer, self._exporter, self.store = make_peer, exporter, store
        self.peer, self._earlier_peers, self.agents = make_peer(), [], []

    def start(self, rate=1000, cap=1 << 30, replay=True, **variables):
        self.agent = self._exporter(self.peer, BSP_SCHEDULE_DELAY=0, **variables)
        self.agents.append(self.agent)
        commands = [("cap", cap), ("store", self.store), *[("replay", rate)] * replay]
        assert [self.agent.run(*command) for command in commands] == [(0, "")] * len(commands)
        return self.agent

    def add(self, numbers, slice_=RUN_TRACE):
        self.agent.run("slice", slice_)
        self.agent.add_spans(*(span(n, attributes=PADDING) for n in numbers), **AGENT)

    def fail(self, number):
        """Starts an outage, which the span `number` runs into."""
        retries = self.agent.health("retries_total")
        self.peer.default = Reply(self.peer.UNAVAILABLE)
        self.add([number])
        wait_for(lambda: self.agent.health("retries_total") > retries, "a failed attempt")

    def restart(self, **options):
        """With a new receiver, which no late request of the killed agent can reach."""
        self.agent.kill()
        self._earlier_peers.append(self.peer)
        self.peer = self._make_peer()
        return self.start(**options)

    def tick(self):
        self.agent.run("tick")
        self.wait_for_the_queue()

    def wait_for_the_queue(self):
        wait_for(lambda: self.agent.health("queue_depth") == 0, "the queue to empty")

    def drain(self):
        wait_for(lambda: self.tick() or self.backlog() == 0, "the backlog to be sent")
        self.tick()

    def backlog(self):
        return self.agent.health("backlog_bytes")

    def dropped(self, reason):
        return self.agent.health("dropped_total", error_type=reason)

    def arrived(self):
        peers = (*self._earlier_peers, self.peer)
        return [int.from_bytes(each.span_id, "big") for peer in peers for each in peer.spans()]
