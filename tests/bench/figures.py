"""A measured figure, as a row of a Markdown table."""

from dataclasses import dataclass
from statistics import median

HEADER = "| What | Median | Range | Target | |\n|---|---|---|---|---|"


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@dataclass
class Figure:
    what: str
    samples: list
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def is_missed(self):
        value = median(self.samples)
        too_high = self.at_most is not None and value > self.at_most
        return too_high or (self.at_least is not None and value < self.at_least)

    def __str__(self):
        low, high = _number(min(self.samples)), _number(max(self.samples))
        bounds = {"at most": self.at_most, "at least": self.at_least}
        target = ", ".join(f"{word} {_number(n)}" for word, n in bounds.items() if n is not None)
        cells = [self.what, f"{_number(median(self.samples))} {self.unit}".strip()]
        cells += [f"{low} to {high}" if low != high else "", target]
        return f"| {' | '.join(cells)} | {target and ('MISSED' if self.is_missed else 'met')} |"


def ratios(ours, theirs):
    """Each round's sample over the other's from the same round."""
    return [a / b for a, b in zip(ours, theirs, strict=True)]
