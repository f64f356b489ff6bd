"""The group that times 8-byte messages of host memory."""

import csv
from collections import defaultdict
from statistics import median

from .mpis import Mpi
from .report import Report, figure, ratio
from .results import OURS, RIGHT, STOCK, Cell, Result
from .runner import Runner

# The MPIs take turns, so that a drift in the machine's speed favours none.
ROUNDS = 5
# The subject is the number of unmatched receives.
LATENCY = [Cell("host", "latency", n, "latency_us", "host") for n in ("0", "1000")]
RATE = [Cell("host", "mbw_mr", n, "messages_per_s", "host") for n in ("0", "1000")]
WITH_CUDA = LATENCY[0]._replace(memory="host_with_cuda")


def sample(runner: Runner, mpi: Mpi, cell: Cell) -> Result:
    iterations = runner.options.iterations * (100 if cell.operation == "latency" else 4)
    if cell.subject != "0":  # each message may have to pass all of the posted receives
        iterations = max(iterations // 10, 1)
    words = ["osu", cell.operation, "--csv", "-c", "-m8:8", f"--posted={cell.subject}"]
    words += [f"-i{iterations}", f"-x{iterations // 10}"]
    words += ["--init-cuda"] * (cell == WITH_CUDA) + ["--check-only"] * runner.options.check_only
    lines = runner.launch(mpi, 2, words, cell.group, runner.options.timeout).splitlines()
    for row in csv.DictReader(line for line in lines if line.startswith(("size,", "8,"))):
        value = float(row[cell.method]) if cell.method in row else None
        return Result(RIGHT if row["validation"] == "Pass" else "WRONG", 8, value=value)
    return Result("no answer")


def measure(runner: Runner) -> None:
    plain = [mpi for mpi in runner.mpis if mpi.name in (OURS, STOCK)]
    jobs = [(mpi, cell) for cell in LATENCY + RATE for mpi in plain]
    if runner.gpu and not runner.options.host_memory:
        jobs += [(mpi, WITH_CUDA) for mpi in (runner.ours, *runner.peers)]
    values: dict[tuple[str, Cell], list[float]] = defaultdict(list)
    for _ in range(ROUNDS):
        for mpi, cell in list(jobs):
            key = mpi.name, cell
            result = runner.results.rows[key] = sample(runner, mpi, cell)
            if result.status == RIGHT and result.value is not None:
                values[key].append(result.value)
                result.value, result.repeats = median(values[key]), len(values[key])
            else:
                jobs.remove((mpi, cell))


def report_latency_and_rate(report: Report) -> None:
    value = report.results.value
    rows = []
    for cells, name, least, most in (
        (LATENCY, "Latency", None, 1.05),
        (RATE, "Messages a second", 0.95, None),
    ):
        figures = {}
        for cell in filter(report.show, cells):
            label = f"{cell.subject} posted"
            figures[label] = ratio(value(cell), value(cell, STOCK))
            shown = report.show(cell), report.show(cell, STOCK), figure(figures[label])
            rows.append([f"{name}, {label}", *shown])
        report.target(f"Host, without CUDA: {name.lower()} / stock's", figures, least, most)
    report.section("8 bytes of host memory, without CUDA", ["", OURS, STOCK, "/ stock"], rows)
    if report.show(WITH_CUDA):
        mpis = [OURS, *report.peers]
        row = ["Latency", *(report.show(WITH_CUDA, mpi) for mpi in mpis)]
        report.section("8 bytes of host memory, in a process that uses CUDA", ["", *mpis], [row])
        open_mpi = [peer for peer in report.peers if peer.startswith("openmpi")]
        over = ratio(value(WITH_CUDA), report.results.best(WITH_CUDA, open_mpi))
        report.target("Host, with CUDA: latency / Open MPI's", {"time": over}, most=1.5)
