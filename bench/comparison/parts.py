"""The group that runs the Google Benchmarks of the library's parts."""

import json
import re
import tempfile
from pathlib import Path

from .messages import LINEAR
from .report import Report, figure, ratio
from .results import OURS, RIGHT, Cell, Result
from .runner import Runner

GIBIBYTE = 1 << 30


def part(name: str, method: str = "time") -> Cell:
    operation, _, subject = re.sub(r"/(real_time|iterations:1)", "", name).partition("/")
    return Cell("parts", operation, subject, method)


def measure(runner: Runner) -> None:
    rows = runner.results.rows
    program = runner.ours.programs / "bench/parts"
    if runner.options.host_memory or not program.exists():
        runner.results.note("The parts were left out: they need a GPU and Google Benchmark.")
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "parts.json")
        flags = [f"--benchmark_out={path}", "--benchmark_min_time=0.05"]
        command = [str(program), *(["--check-only"] if runner.options.check_only else flags)]
        output = runner.execute(runner.ours, command, "parts", 8 * runner.options.timeout)
        if runner.status != 0:
            rows[OURS, part("all")] = Result("failed")
        elif runner.options.check_only:
            for name in re.findall(r"^(\S+): ran$", output, re.MULTILINE):
                rows[OURS, part(name)] = Result(RIGHT)
        else:
            for run in json.loads(path.read_text(encoding="utf-8"))["benchmarks"]:
                timed = Result(RIGHT, repeats=run["iterations"], value=run["real_time"])
                rows[OURS, part(run["name"])] = timed
                if "heap_bytes" in run:
                    held = Result(RIGHT, value=run["heap_bytes"])
                    rows[OURS, part(run["name"], "heap_bytes")] = held


def report_kernels(report: Report) -> None:
    value = report.results.value
    # By block and both shifts, then by size: the share of cuMemcpy's speed, in percent.
    shares: dict[tuple[int, int, int], dict[int, float | None]] = {}
    sizes = [int(name.removeprefix("size:")) for name in report.subjects(part("cuMemcpy"))]
    for subject in report.subjects(part("kernel")):
        block, source, target, size = map(int, re.findall(r"\d+", subject))
        share = ratio(value(part(f"cuMemcpy/size:{size}")), value(part(f"kernel/{subject}")))
        shares.setdefault((block, source, target), {})[size] = share and 100 * share
    rows = [
        [*(f"{number:,}" for number in key), *(figure(by_size.get(size)) for size in sizes)]
        for key, by_size in sorted(shares.items())
    ]
    header = ["Block", "Source's shift", "Target's shift"]
    header += [f"{size >> 10:,} KiB" for size in sizes]
    report.section("Kernels, in percent of cuMemcpy's speed", header, rows)
    for text, shifted in ("aligned", False), ("misaligned", True):
        figures = {
            f"{block}+{source}+{target}": by_size.get(GIBIBYTE)
            for (block, source, target), by_size in shares.items()
            if block >= 512 and (source + target > 0) == shifted
        }
        report.target(f"1 GiB in {text} blocks from 512 B: % of cuMemcpy", figures, least=85)


def report_parts(report: Report) -> None:
    report_kernels(report)
    rows = [
        [f"{c.operation}/{c.subject}", report.show(c), report.show(c._replace(method="heap_bytes"))]
        for _, c in report.results.rows
        if c.group == "parts" and c.method == "time" and c.operation != "kernel"
    ]
    report.section("Other parts", ["Part", "Mean time", "Heap bytes"], rows)
    fewer, more = (part(f"compile_irregular/{n}", "heap_bytes") for n in (100_000, 1_000_000))
    if report.show(fewer):
        growth = {"heap": ratio(report.results.value(more), report.results.value(fewer))}
        report.target("Memory of 1,000,000 irregular blocks / of 100,000", growth, most=LINEAR)
