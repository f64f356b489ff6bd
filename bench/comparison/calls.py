"""The groups that time collectives, one-sided calls and packing."""

from .report import Report, Target, figure, ratio
from .results import Cell
from .runner import Runner

ALLREDUCE = Cell("allreduce", str(16 << 20))
FFT = Cell("fft", "1536")
FFT_BY_HAND = FFT._replace(method="by_hand")
PUT = Cell("put", "face_x")


def measure_collectives(runner: Runner) -> None:
    for mpi in runner.ours, *runner.peers:
        runner.cells(mpi, 4, [ALLREDUCE, FFT_BY_HAND, FFT])
        runner.cells(mpi, 2, [PUT])


def report_collectives(report: Report) -> None:
    # Our cell, the peers' cell, and whether there is a target.
    pairs = {
        "allreduce of 16 MiB": (ALLREDUCE, ALLREDUCE, True),
        "FFT alltoall": (FFT, FFT, True),
        "FFT alltoall by hand": (FFT_BY_HAND, FFT_BY_HAND, False),
        "FFT alltoall, only the peers by hand": (FFT, FFT_BY_HAND, False),
        "fenced put of face_x": (PUT, PUT, True),
    }
    rows, speedups = [], {}
    for name, (ours, theirs, has_target) in pairs.items():
        if report.show(ours):
            speedup = ratio(report.best_peer(theirs), report.results.value(ours))
            rows.append([name, report.show(ours), *report.show_peers(theirs), figure(speedup)])
            if has_target:
                speedups[name] = speedup
    report.section(
        "Collectives on four ranks, and a put",
        ["Work", "ucxvmm", *report.peers, "Best peer / ours"],
        rows,
        *(Target(f"Best peer / ours: {k}", {k: v}, least=2) for k, v in speedups.items()),
    )


def measure_pack(runner: Runner) -> None:
    layouts = runner.layouts("basic", "small", "application")
    typed = [Cell(call, name) for name in layouts for call in ("pack", "unpack")]
    floors = [cell._replace(method="floor") for cell in typed]
    runner.cells(runner.ours, 1, [cell for pair in zip(typed, floors) for cell in pair])
    if runner.options.peer_datatypes:
        for peer in runner.peers:
            runner.cells(peer, 1, typed)


def report_pack(report: Report) -> None:
    value = report.results.value
    for call in "pack", "unpack":
        cells = [Cell(call, name) for name in report.subjects(Cell(call, ""))]
        peers = [peer for peer in report.peers if any(report.show(cell, peer) for cell in cells)]
        rows, ratios = [], {}
        for cell in cells:
            floor = cell._replace(method="floor")
            ratios[cell.subject] = ratio(value(cell), value(floor))
            rows.append(
                [cell.subject, f"{report.results.size(cell):,}", report.show(floor)]
                + [report.show(cell), figure(ratios[cell.subject])]
                + [report.show(cell, peer) for peer in peers]
            )
        title = f"MPI_{call.capitalize()}"
        header = ["Layout", "Bytes", "Floor", "ucxvmm", "/ floor", *peers]
        report.section(title, header, rows, Target(f"{title} / floor", ratios, most=1.25))
