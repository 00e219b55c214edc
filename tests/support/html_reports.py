"""A made-up report with every section, and a reader for the pages made from one."""

from html.parser import HTMLParser

SLOTS = 60
HOSTILE = "\"'><script>document.title='ran'</script><img src=x>&amp;%s%n"


def replica(index, slow):
    throttled = [0.6 if slow and 20 <= slot < 45 else 0 for slot in range(SLOTS)]
    disk = [0.3 if slot in (20, 21, 50) else 0 for slot in range(SLOTS)]
    costs = {"cpu_throttled": 10 * sum(throttled), "disk_slow": 10 * sum(disk)}
    return {
        "name": f"worker-{index}",
        "node": f"gpu-{index}",
        "attempt": 1,
        "duration_s": 600,
        "lost_s": sum(costs.values()),
        "costs": costs,
        "straggler_s": 150 * slow,
        "limits": {"cpu_cores": 2 if slow else 8},
        "totals": {
            "cpu": {"time_s": 1900.0},
            "offcpu": {"throttled_s": 610.0 * slow, "disk_s": 9.0, "runqueue_s": 1.2},
            "tcp": {"retransmitted_segments": None},
        },
        "timeline": {
            "observed": [int(index != 0 or slot < 54) for slot in range(SLOTS)],
            "cpu": [2 if 20 <= slot < 45 else 4 for slot in range(SLOTS)],
            "causes": {"cpu_throttled": throttled, "disk_slow": disk},
        },
    }


def made_up_report(replicas=4, name="resnet-50", thread="pt_data_worker", host="s3.example.com"):
    """Ten minutes, in which the last replica is throttled and the first one's end is unobserved."""
    start, counts = "2031-05-04T10:15:00.000Z", [0] * 6 + [900, 90, 9, 1] + [0] * 16
    straggler = {
        "kind": "straggler",
        "cause": "cpu_throttled",
        "title": "One replica held up the others",
        "seconds": 150,
        "seconds_min": 130,
        "seconds_max": 170,
        "summary": "The others waited while it was held back by its CPU limit.",
        "advice": "Raise its CPU limit from 2 to 8 cores.",
        "evidence": [f"{thread} was throttled for 10 min of thread time"],
        "start": "2031-05-04T10:18:20.000Z",
        "end": "2031-05-04T10:22:30.000Z",
        "replica": f"worker-{replicas - 1}",
        "node": f"gpu-{replicas - 1}",
    }
    lookup = {"runprobe.duration_s": 5.0, "dns.question.name": host, "thread.name": thread}
    loop = [{"function": "train", "file": "train.py", "line": 88, "library": False}]
    end = {"thread": thread, "peer_name": host, "stack": [loop[0] | {"function": "fetch"}, *loop]}
    computing = {"class": "compute", "seconds": 300, "stack": loop}
    fetching = {"class": "network", "seconds": 150, "stack": loop, "end": end}
    wait = {"runprobe.duration_s": 0.8, "runprobe.stack.kernel": "io_schedule < vfs_read"}
    return {
        "run": {"id": "ab" * 16, "name": name, "project": "vision", "start": start}
        | {"duration_s": 600, "ended": True, "replicas": replicas},
        "verdict": {"healthy": False, "summary": "About 2 min 30 s of 10 min were lost."},
        "coverage": {"watched": ["CPU queueing", "DNS"], "notes": ["1 min was not observed"]},
        "wall": {
            "observed_s": 600,
            "by": {"compute_s": 450, "network_s": 150},
            "rows": [computing, fetching],
        },
        "findings": [straggler],
        "timeline": {"start": start, "slot_s": 10, "slots": SLOTS},
        "replicas": [replica(i, i == replicas - 1) for i in range(replicas)],
        "attempts": [{"number": 1, "start": start, "duration_s": 600, "end_reason": "OOMKilled"}],
        "totals": {"dns": {"queries": 1234567}, "tcp": {"retransmitted_segments": None}},
        "threads": [{"name": thread, "cpu_s": 50, "disk_s": 9}, {"name": "python", "cpu_s": 7}],
        "containers": [{"name": "polyaxon-sidecar", "role": "sidecar", "cpu_s": 2}],
        "neighbors": [{"name": "other/run", "kind": "run", "wait_s": 1.5}],
        "peers": [{"name": "192.0.2.7:29500", "replica": "worker-0", "retransmitted_segments": 9}],
        "disks": [{"name": "nvme0n1", "type": "nvme", "reads": 1000, "read_bytes": 1 << 30}],
        "histograms": {"bounds_s": [2.0**n for n in range(-18, 7)], "read": {"nvme": counts}},
        "worst_events": [
            {"name": "runprobe.dns.timeout", "time": start, "attributes": lookup},
            {"name": "runprobe.offcpu.disk", "replica": "worker-1", "attributes": wait},
        ],
        "comparison": {
            "run": {"id": "cd" * 16, "name": "yesterday"},
            "summary": "Steps are 41% slower; 35 ms more stopped by the CPU limit.",
            "per": "step",
            "changes": [{"what": "stopped by the CPU limit", "this_s": 0.04, "other_s": 0.005}],
            "differences": [{"what": "CPU limit, in cores", "this": "2", "other": "8"}],
        },
        "not_measured": [{"what": "tcp", "why": "turned off"}],
        "links": {"jaeger": "https://jaeger.example/trace/ab", "polyaxon": "http://plx.example/r"},
    }


class Element:
    def __init__(self, tag, attrs):
        self.tag, self.attrs, self.children = tag, dict(attrs), []

    @property
    def text(self):
        return "".join(c if isinstance(c, str) else c.text for c in self.children)

    def walk(self):
        for child in self.children:
            if isinstance(child, Element):
                yield child
                yield from child.walk()

    def all(self, name):
        """The elements below this one that match a `tag`, `.class` or `#id`."""
        return [element for element in self.walk() if name in element.names()]

    def one(self, name):
        (found,) = self.all(name)
        return found

    def names(self):
        classes = (self.attrs.get("class") or "").split()
        return [self.tag, f"#{self.attrs.get('id')}", *(f".{name}" for name in classes)]


def parse(text):
    """The page as a tree. Fails on a tag that is closed out of turn."""
    stack = [Element("", ())]

    class Parser(HTMLParser):
        def handle_starttag(self, tag, attrs):
            stack[-1].children.append(element := Element(tag, attrs))
            if tag not in ("meta", "input", "img"):
                stack.append(element)

        def handle_endtag(self, tag):
            assert stack.pop().tag == tag

        def handle_data(self, data):
            stack[-1].children.append(data)

    Parser().feed(text)
    (root,) = stack
    return root
