"""The benchmark's results, as a Markdown table and against its targets."""

from dataclasses import dataclass
from statistics import median

from bench.cases import CASES

MIN_RIGHT, MAX_MEDIAN_ERROR, MAX_ERROR = 0.95, 0.1, 0.2
HEADER = ("Case", "Expected", "Right", "Measured slowdown", "Stated time lost", "Error")


@dataclass(frozen=True)
class Result:
    case: str
    wall_s: float
    slowdown_s: float
    findings: list

    @property
    def is_right(self):
        return CASES[self.case].is_right(self.findings)

    @property
    def stated_s(self):
        return sum(finding["seconds"] for finding in self.findings[: CASES[self.case].findings])

    @property
    def error(self):
        """A fault that slowed nothing leaves no estimate right."""
        if self.slowdown_s <= 0:
            return float("inf")
        return abs(self.stated_s - self.slowdown_s) / self.slowdown_s


def run_line(name, wall_s, findings, note=""):
    def described(finding):
        replica = f" on {finding['replica']}" if finding["kind"] == "straggler" else ""
        return f"{finding['kind']}{replica} {finding['seconds']:.2f} s"

    found = ", ".join(map(described, findings)) or "no finding"
    return f"{name:24} {wall_s:6.2f} s  {note:16} {found}"


def _by_case(results):
    groups = {name: [r for r in results if r.case == name] for name in CASES}
    return {name: group for name, group in groups.items() if group}


def _row(name, results):
    finding = CASES[name].finding
    right = f"{sum(r.is_right for r in results)} of {len(results)}"
    slowdown = f"{median(r.slowdown_s for r in results):.2f} s"
    if not finding:
        return name, "no finding", right, slowdown, "-", "-"
    stated, error = median(r.stated_s for r in results), median(r.error for r in results)
    return name, f"`{finding}`", right, slowdown, f"{stated:.2f} s", f"{error:.0%}"


def markdown(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def table(results):
    return markdown(HEADER, (_row(*item) for item in _by_case(results).items()))


def _right_findings(results):
    right = sum(r.is_right for r in results)
    text = f"The first finding is right in at least {MIN_RIGHT:.0%} of faulty runs"
    return right >= MIN_RIGHT * len(results), f"{text}: {right} of {len(results)}"


def _quiet_controls(results):
    right = sum(r.is_right for r in results)
    return right == len(results), f"The controls have no finding: {right} of {len(results)}"


def _time_lost(results):
    """Each case must meet it by itself, so that good ones cannot hide a bad one."""
    errors = {name: median(r.error for r in group) for name, group in _by_case(results).items()}
    over = [name for name, error in errors.items() if error > MAX_ERROR]
    text = f"The time lost is within {MAX_ERROR:.0%} of the slowdown, in the median: "
    text += f"{len(errors) - len(over)} of {len(errors)} cases"
    text += f" (not {', '.join(over)})" if over else ""
    overall = median(r.error for r in results)
    return not over and overall <= MAX_MEDIAN_ERROR, f"{text}; {overall:.0%} over all their runs"


def targets(results):
    """(met, text) for each target that these results bear on."""
    faulty = [r for r in results if CASES[r.case].finding]
    controls = [r for r in results if not CASES[r.case].finding]
    judged = ((_right_findings, faulty), (_quiet_controls, controls), (_time_lost, faulty))
    return [judge(group) for judge, group in judged if group]
