"""Measurements, and their CSV."""

import csv
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import NamedTuple

OURS = "ucxvmm"
STOCK = "stock"
RIGHT = "right"
SKIPPED = "skipped"


class Cell(NamedTuple):
    """What is measured. All but the group make an argument of bench/cells or bench/steps."""

    group: str
    operation: str
    subject: str = ""
    method: str = "datatype"
    memory: str = "device"


@dataclass
class Result:
    """`first` and `value` are microseconds, unless the method names another unit."""

    status: str
    bytes: int | None = None
    runs: int | None = None
    repeats: int | None = None
    first: float | None = None
    value: float | None = None

    @staticmethod
    def parse(words: list[str]) -> "Result":
        status, size, runs, repeats, first, value = words
        counts = (int(word) if word else None for word in (size, runs, repeats))
        result = Result(status, *counts)
        result.first, result.value = (float(word) if word else None for word in (first, value))
        return result


COLUMNS = ["mpi", *Cell._fields, *(field.name for field in fields(Result))]


class Results:
    def __init__(self) -> None:
        self.rows: dict[tuple[str, Cell], Result] = {}
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        line = " ".join(text.split())
        if line not in self.notes:
            self.notes.append(line)

    def value(self, cell: Cell, mpi: str = OURS) -> float | None:
        """Wrong bytes have no time."""
        result = self.rows.get((mpi, cell))
        return result.value if result and result.status == RIGHT else None

    def best(self, cell: Cell, mpis: Iterable[str]) -> float | None:
        values = (self.value(cell, mpi) for mpi in mpis)
        return min((value for value in values if value is not None), default=None)

    def peers(self) -> list[str]:
        """Those that take GPU memory."""
        return sorted({mpi for mpi, _ in self.rows} - {OURS, STOCK})

    def write(self, path: Path) -> None:
        with path.open("w", newline="", encoding="utf-8") as file:
            file.writelines(f"# {note}\n" for note in self.notes)
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(COLUMNS)
            writer.writerows([mpi, *cell, *astuple(row)] for (mpi, cell), row in self.rows.items())

    def read(self, path: Path) -> None:
        for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
            words = next(csv.reader([line]))
            if line.startswith("#"):
                self.note(line[1:])
            elif words and words != COLUMNS:
                try:
                    self.rows[words[0], Cell(*words[1:6])] = Result.parse(words[6:])
                except (TypeError, ValueError):
                    raise ValueError(f"{path}:{number}: not a line of results") from None
