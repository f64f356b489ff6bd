"""Markdown tables, and the verdict on each target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
    least: Figure
    most: Figure

    def row(self) -> list[str]:
        sign, bound = (-1, self.least) if self.most is None else (1, self.most)
        assert bound is not None
        known = {name: value for name, value in self.figures.items() if value is not None}
        missed = [name for name, value in known.items() if sign * value > sign * bound]
        unknown = [name for name in self.figures if name not in known]
        verdict = "met"
        if missed:
            verdict = "**missed**" + f": {', '.join(missed)}" * (len(self.figures) > 1)
        elif not known:
            verdict = "not measured"
        elif unknown:
            verdict = f"not measured: {', '.join(unknown)}"
        worst = ""
        if known:
            name = max(known, key=lambda name: sign * known[name])
            worst = figure(known[name]) + f" ({name})" * (len(self.figures) > 1)
        return [self.text, f"{'at most' if sign > 0 else 'at least'} {bound:,g}", worst, verdict]


class Series(NamedTuple):
    """A figure for each subject: that of the best of the MPIs. A cell may fix its subject."""

    like: Cell
    mpis: Sequence[str] = (OURS,)

    def cell(self, subject: str) -> Cell:
        return self.like._replace(subject=self.like.subject or subject)


class Report:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.peers = results.peers()
        self.targets: list[Target] = []
        self._sections: list[str] = []

    def subjects(self, like: Cell) -> list[str]:
        """Those of our cells that are otherwise like this one."""
        ours = (cell for mpi, cell in self.results.rows if mpi == OURS)
        return [cell.subject for cell in ours if cell._replace(subject="") == like]

    def value(self, series: Series, subject: str) -> Figure:
        return self.results.best(series.cell(subject), series.mpis)

    def show(self, cell: Cell, mpi: str = OURS) -> str:
        """The figure, or why there is none. A star marks a single sample."""
        result = self.results.rows.get((mpi, cell))
        if result is None:
            return ""
        if result.status != RIGHT or result.value is None:
            return result.status
        return figure(result.value) + "*" * (result.repeats == 1)

    def each_peer(self, like: Cell, suffix: str = "") -> dict[str, Series]:
        return {peer + suffix: Series(like, [peer]) for peer in self.peers}

    def section(self, title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """Leaves out empty columns."""
        if rows:
            kept = [column for column in zip(header, *rows) if any(column[1:])]
            header, *rest = zip(*kept)
            self._sections.append(f"## {title}\n\n{table(header, rest)}")

    def compare(
        self,
        title: str,
        like: Cell,
        columns: Mapping[str, Series],
        ratios: Mapping[str, tuple[Series, Series]],
        subject: str = "Layout",
    ) -> list[dict[str, Figure]]:
        """Adds a table with a row for each subject of `like`, and returns each ratio's figures."""
        names = self.subjects(like)
        figures = [
            {name: ratio(self.value(above, name), self.value(below, name)) for name in names}
            for above, below in ratios.values()
        ]
        rows = []
        for name in names:
            size = self.results.rows[OURS, like._replace(subject=name)].bytes
            shown = (self.show(one.cell(name), one.mpis[0]) for one in columns.values())
            rows.append([name, f"{size:,}" if size else "", *shown])
            rows[-1] += [figure(column[name]) for column in figures]
        self.section(title, [subject, "Bytes", *columns, *ratios], rows)
        return figures

    def target(
        self, text: str, figures: Mapping[str, Figure], least: Figure = None, most: Figure = None
    ) -> None:
        if figures:
            self.targets.append(Target(text, figures, least, most))

    def markdown(self) -> str:
        notes = [*self.results.notes, "Times are medians in µs. A star marks a single sample."]
        parts = ["\n".join(f"- {note}" for note in notes), *self._sections]
        if self.targets:
            verdicts = [target.row() for target in self.targets]
            parts.append(
                "## Targets\n\n" + table(["Figure", "Target", "Worst", "Verdict"], verdicts, 4)
            )
        return "\n\n".join(parts) + "\n"
