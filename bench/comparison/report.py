"""Markdown tables, and the verdict on each target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .results import OURS, RIGHT, Cell, Results

Figure = float | None


def ratio(above: Figure, below: Figure) -> Figure:
    return above / below if above is not None and below else None


def figure(value: Figure) -> str:
    if value is None:
        return ""
    return f"{value:,.{2 if value < 10 else 1 if value < 1000 else 0}f}"


def table(header: Sequence[str], rows: Sequence[Sequence[str]], words: int = 1) -> str:
    """The first `words` columns are aligned left."""
    rule = ["---" if column < words else "--:" for column in range(len(header))]
    return "\n".join("| " + " | ".join(row) + " |" for row in (header, rule, *rows))


@dataclass
class Target:
    """A bound that each of some figures must keep."""

    text: str
    figures: Mapping[str, Figure]
    least: float | None = None
    most: float | None = None

    def row(self) -> list[str]:
        sign, bound = (-1, self.least) if self.most is None else (1, self.most)
        assert bound is not None
        known = {name: value for name, value in self.figures.items() if value is not None}
        missed = [name for name, value in known.items() if sign * value > sign * bound]
        unknown = [name for name in self.figures if name not in known]
        verdict = "met"
        if missed:
            verdict = f"**missed** by {len(missed)} of {len(self.figures)}: {', '.join(missed)}"
        elif not known:
            verdict = "not measured"
        elif unknown:
            verdict = f"not measured: {', '.join(unknown)}"
        worst = ""
        if known:
            name = max(known, key=lambda name: sign * known[name])
            worst = f"{figure(known[name])} ({name})"
        return [self.text, f"{'at most' if sign > 0 else 'at least'} {bound:,g}", worst, verdict]


class Report:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.peers = results.peers()
        self.targets: list[Target] = []
        self._sections: list[str] = []

    def subjects(self, like: Cell) -> list[str]:
        """Those of our cells that are otherwise like this one."""
        rows = self.results.rows
        return [
            c.subject for m, c in rows if m == OURS and c._replace(subject=like.subject) == like
        ]

    def show(self, cell: Cell, mpi: str = OURS) -> str:
        """The figure, or why there is none. A star marks a single sample."""
        result = self.results.rows.get((mpi, cell))
        if result is None:
            return ""
        if result.status != RIGHT or result.value is None:
            return result.status
        return figure(result.value) + "*" * (result.repeats == 1)

    def show_peers(self, cell: Cell) -> list[str]:
        return [self.show(cell, peer) for peer in self.peers]

    def best_peer(self, cell: Cell) -> Figure:
        return self.results.best(cell, self.peers)

    def section(
        self, title: str, header: Sequence[str], rows: Sequence[Sequence[str]], *targets: Target
    ) -> None:
        if rows:
            self._sections.append(f"## {title}\n\n{table(header, rows)}")
            self.targets += [target for target in targets if target.figures]

    def markdown(self) -> str:
        notes = [*self.results.notes, "Times are medians in µs. A star marks a single sample."]
        parts = ["\n".join(f"- {note}" for note in notes), *self._sections]
        if self.targets:
            verdicts = [target.row() for target in self.targets]
            parts.append("## Targets\n\n" + table(["Figure", "Target", "Worst", ""], verdicts, 4))
        return "\n\n".join(parts) + "\n"
