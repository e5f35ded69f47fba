"""Set a figure beside its reference, and judge the difference."""

import textwrap
from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """One figure, which agrees if it is within `tolerance` of the `reference`."""

    label: str
    reference: str
    ours: float
    tolerance: float
    rule: str

    @classmethod
    def to_digits(cls, label: str, printed: str, ours: float) -> Check:
        return cls(label, printed, ours, 0.5 * 10 ** -_decimals(printed), "printed digits")

    @classmethod
    def estimate(cls, label: str, reference: str, ours: float, se: float) -> Check:
        return cls(label, reference, ours, 0.001 * se, "0.001 SE")

    @classmethod
    def relative(cls, label: str, reference: str, ours: float, share: float) -> Check:
        return cls(label, reference, ours, share * abs(float(reference)), f"{100 * share:g}%")

    @property
    def agrees(self) -> bool:
        return bool(abs(self.ours - float(self.reference)) <= self.tolerance)

    def __str__(self) -> str:
        decimals = _decimals(self.reference)
        ours = f"{self.ours:.{decimals + bool(decimals)}f}"
        verdict = "agrees" if self.agrees else "DIFFERS"
        return _line(self.label, self.reference, ours, self.rule, verdict)


@dataclass(frozen=True)
class Section:
    """Checks against one source, with a remark."""

    title: str
    source: str
    checks: list[Check]
    remark: str = ""

    def __str__(self) -> str:
        lines = [self.title, _line("", self.source, "mlereg", "within", ""), *map(str, self.checks)]
        remark = textwrap.wrap(self.remark, 88, initial_indent="  ", subsequent_indent="  ")
        return "\n".join(lines + remark)


def _decimals(printed: str) -> int:
    return len(printed.partition(".")[2])


def _line(label: str, reference: str, ours: str, rule: str, verdict: str) -> str:
    return f"  {label:<30}{reference:>14}{ours:>15}  {rule:<16}{verdict}".rstrip()
