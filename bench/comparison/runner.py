"""Starts the benchmark programs, and turns what they print into results."""

import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TextIO

from .machine import Mps
from .mpis import Mpi
from .results import STOCK, Cell, Result, Results

STARTED = "# library:"
ENVIRONMENT_OF_GROUP = {
    "tcp": {
        "UCXVMM_SAME_NODE": "off",
        "UCX_TLS": "tcp,self",
        "UCX_NET_DEVICES": "lo",
        "MPIR_CVAR_NOLOCAL": "1",
    },
}


class Layout(NamedTuple):
    set: str
    bytes: int


@dataclass
class Options:
    iterations: int
    timeout: int
    check_only: bool
    host_memory: bool
    peer_datatypes: bool
    layouts: list[str]


@dataclass
class Runner:
    mpis: list[Mpi]
    options: Options
    log: TextIO
    results: Results = field(default_factory=Results)
    mps: Mps = field(default_factory=Mps)
    status: int = 0  # of the last command
    started: set[tuple[str, str]] = field(default_factory=set)  # MPIs and their programs

    @property
    def ours(self) -> Mpi:
        return self.mpis[0]

    @property
    def peers(self) -> list[Mpi]:
        """Those that take GPU memory."""
        return [mpi for mpi in self.mpis[1:] if mpi.name != STOCK]

    @cached_property
    def gpu(self) -> str:
        """Its name, or nothing."""
        command = [self.ours.programs / "test/find_gpu"]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()

    @cached_property
    def catalogue(self) -> dict[str, Layout]:
        lines = self.launch(self.ours, 1, ["cells", "--list"], "list").splitlines()
        found = [line.split() for line in lines if line.startswith("layout ")]
        if not found:
            raise ValueError(f"bench/cells does not start; see {self.log.name}")
        return {name: Layout(kind, int(size)) for _, kind, name, size in found}

    def layouts(self, *sets: str, least: int = 0, most: int = sys.maxsize) -> list[str]:
        """Those of the sets that were asked for, with a number of bytes in the range."""
        chosen = {name: self.catalogue[name] for name in self.options.layouts} or self.catalogue
        return [n for n, (kind, size) in chosen.items() if kind in sets and least <= size <= most]

    def execute(self, mpi: Mpi, command: list[str], group: str, seconds: int) -> str:
        """Returns what the command printed, however it ended."""
        has_gpu = bool(self.gpu) and not self.options.host_memory
        if group in ("no-mps", "list"):
            self.mps.stop()
        elif has_gpu and not self.options.check_only and not self.mps.start():
            raise ValueError("MPS does not start, and only the group no-mps can do without")
        began = time.monotonic()
        # A file, because a rank that outlives its launcher would hold a pipe open.
        with tempfile.TemporaryFile("w+", errors="replace") as file:
            self.status = subprocess.run(
                ["timeout", "--kill-after=5", str(seconds), *command],
                env=mpi.environment(has_gpu) | ENVIRONMENT_OF_GROUP.get(group, {}),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                check=False,
            ).returncode
            file.seek(0)
            output = file.read()
        ending = f"{mpi.name}: status {self.status} after {time.monotonic() - began:.1f} s"
        print(f"$ {shlex.join(command)}\n{output}{ending}\n", file=self.log, flush=True)
        print(f"    {ending}", file=sys.stderr)
        if self.status != 0:
            self.mps.stop()  # a client that died may have left the server unusable
        return output

    def launch(self, mpi: Mpi, ranks: int, words: list[str], group: str, seconds: int = 60) -> str:
        command = mpi.command(ranks, words[0], bound=words[0] == "osu") + words[1:]
        return self.execute(mpi, command, group, seconds)

    def cells(self, mpi: Mpi, ranks: int, cells: Iterable[Cell], program: str = "cells") -> None:
        """Measures cells of one group. After one that hangs or crashes, a new job goes on."""
        waiting = [cell for cell in cells if (mpi.name, cell) not in self.results.rows]
        flags = [f"--iterations={self.options.iterations}"] * (program == "cells")
        flags += [f"--timeout={self.options.timeout}"]
        flags += ["--check-only"] * self.options.check_only
        alone = False
        while waiting:
            names: list[tuple[str, ...]] = [
                (*cell[1:4], "host" if self.options.host_memory else cell.memory)
                for cell in (waiting[:1] if alone else waiting)
            ]
            seconds = (len(waiting) + 2) * (self.options.timeout + 2) + 15
            words = [program, *flags, *map(":".join, names)]
            output = self.launch(mpi, ranks, words, waiting[0].group, seconds)
            if STARTED in output:
                self.started.add((mpi.name, program))
                found = self._read_cells(mpi, output, names)
            elif (mpi.name, program) not in self.started:
                found = [Result("no start") for _ in names]
            else:  # mpiexec may drop all the output of a job that aborts at once
                found = [Result("crashed")] * (len(names) == 1)
            alone = not found
            self.results.rows.update(((mpi.name, c), r) for c, r in zip(waiting, found))
            waiting = waiting[len(found) :]

    def sweep(self, mpi: Mpi, subjects: list[str], *like: Cell, ranks: int = 2) -> None:
        """Each subject in each of the ways."""
        self.cells(mpi, ranks, (c._replace(subject=name) for name in subjects for c in like))

    def _read_cells(self, mpi: Mpi, output: str, names: list[tuple[str, ...]]) -> list[Result]:
        """At least one result, in the order of the names."""
        library, *lines = output.partition(STARTED)[2].splitlines()
        self.results.note(f"{mpi.name}: {library}")
        found: list[Result] = []
        for words in (line.split(",") for line in lines):
            if len(found) < len(names) and len(words) == 10 and (*words[:4],) == names[len(found)]:
                found.append(Result.parse(words[4:]))
        if len(found) < len(names) and not (found and found[-1].status == "timeout"):
            found.append(Result("crashed"))
        return found
