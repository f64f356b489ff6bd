"""The groups that time messages of GPU memory between two ranks."""

from statistics import geometric_mean

from .report import Report, Series, ratio
from .results import OURS, Cell
from .runner import Runner

SMALL_BYTES = 8192
SINGLE = "basic", "small", "application"  # the sets whose layouts are one message


def way(group: str, method: str = "datatype", memory: str = "device") -> Cell:
    return Cell(group, "exchange", "", method, memory)


def against_packing(runner: Runner, group: str, names: list[str], *more: Cell) -> None:
    ways = [way(group, method) for method in ("datatype", "by_hand", "floor")]
    runner.sweep(runner.ours, names, *ways, *more)
    for peer in runner.peers:
        runner.sweep(peer, names, way(group, "by_hand"))
        if runner.options.peer_datatypes:
            runner.sweep(peer, names, way(group))


def packing_columns(report: Report, group: str) -> dict[str, Series]:
    return {
        "Floor": Series(way(group, "floor")),
        "Datatype": Series(way(group)),
        "By hand": Series(way(group, "by_hand")),
        **report.each_peer(way(group, "by_hand"), " by hand"),
        **report.each_peer(way(group), " datatype"),
    }


def best_by_hand(report: Report, group: str) -> Series:
    return Series(way(group, "by_hand"), [OURS, *report.peers])


VMM, VMM_FLOOR = way("layouts", memory="vmm"), way("layouts", "floor", "vmm")


def measure_layouts(runner: Runner) -> None:
    names = runner.layouts("basic", least=SMALL_BYTES + 1)
    against_packing(runner, "layouts", names, VMM, VMM_FLOOR)


def report_layouts(report: Report) -> None:
    like = way("layouts")
    columns = packing_columns(report, "layouts")
    ratios = {
        "/ floor": (Series(like), columns["Floor"]),
        "Best peer by hand / datatype": (
            Series(columns["By hand"].like, report.peers),
            Series(like),
        ),
    }
    over_floor, gains = report.compare("Layouts in cudaMalloc memory", like, columns, ratios)
    report.target("Layouts over 8 KiB: datatype / floor", over_floor, most=1.25)
    (over_floor,) = report.compare(
        "Layouts in exportable VMM",
        VMM,
        {"Floor": Series(VMM_FLOOR), "Datatype": Series(VMM)},
        {"/ floor": (Series(VMM), Series(VMM_FLOOR))},
    )
    report.target("The same in VMM", over_floor, most=1.25)
    if gains:
        known = [gain for gain in gains.values() if gain]
        mean = geometric_mean(known) if len(known) == len(gains) else None
        text = f"Best peer by hand / datatype: geometric mean of {len(gains)} layouts"
        report.target(text, {"mean": mean}, least=2.5)


EIGHT_BYTES = way("small")._replace(subject="contig_8B")


def measure_small(runner: Runner) -> None:
    runner.sweep(runner.ours, runner.layouts(*SINGLE, most=SMALL_BYTES), way("small"))
    for peer in runner.peers:
        runner.cells(peer, 2, [EIGHT_BYTES])


def report_small(report: Report) -> None:
    ours = Series(way("small"))
    columns = {"Datatype": ours, **report.each_peer(EIGHT_BYTES, ", 8 bytes")}
    ratios = {"/ best peer": (ours, Series(EIGHT_BYTES, report.peers))}
    (figures,) = report.compare("Up to 8 KiB", ours.like, columns, ratios)
    report.target("Up to 8 KiB: datatype / best peer's 8 bytes", figures, most=1)


def measure_applications(runner: Runner) -> None:
    against_packing(runner, "applications", runner.layouts("application"))


def report_applications(report: Report) -> None:
    like, columns = way("applications"), packing_columns(report, "applications")
    ratios = {"Best by hand / datatype": (best_by_hand(report, "applications"), Series(like))}
    (figures,) = report.compare("Application types and odd shapes", like, columns, ratios)
    report.target("Application types: best by hand / datatype", figures, least=1.5)


REGULAR = [Cell("first-use", "first_regular", str(n)) for n in (1000, 1_000_000, 16_000_000)]
IRREGULAR = [Cell("first-use", "first_irregular", str(n)) for n in (100_000, 1_000_000)]
# Ten times the blocks may take this many times as much: caches make the last step dearer.
LINEAR = 15


def measure_first_use(runner: Runner) -> None:
    runner.cells(runner.ours, 2, REGULAR + IRREGULAR)


def report_first_use(report: Report) -> None:
    if not report.show(REGULAR[0]):
        return
    rows = [
        [cell.operation.removeprefix("first_"), f"{int(cell.subject):,}", report.show(cell)]
        for cell in REGULAR + IRREGULAR
    ]
    report.section("First use of a type", ["Type", "Blocks", "Commit and first message"], rows)
    regular = {cell.subject: report.results.value(cell) for cell in REGULAR}
    fewer, more = map(report.results.value, IRREGULAR)
    report.target("First use of a regular type, µs", regular, most=1000)
    report.target("First use of 100,000 irregular blocks, µs", {"time": fewer}, most=10_000)
    report.target("Ten times the blocks / that", {"time": ratio(more, fewer)}, most=LINEAR)


TCP, TCP_HOST = way("tcp"), way("tcp", "contiguous", "host")


def measure_tcp(runner: Runner) -> None:
    runner.sweep(runner.ours, runner.layouts(*SINGLE, least=1 << 20), TCP, TCP_HOST)


def report_tcp(report: Report) -> None:
    ours, host = Series(TCP), Series(TCP_HOST)
    columns = {"Datatype": ours, "Contiguous host memory": host}
    (figures,) = report.compare("Over TCP on loopback", TCP, columns, {"/ host": (ours, host)})
    report.target("TCP, from 1 MiB: datatype / contiguous host memory", figures, most=1.25)


SLICED, SLICED_PLAIN = way("no-mps"), way("no-mps", "contiguous")


def measure_without_mps(runner: Runner) -> None:
    runner.sweep(runner.ours, runner.layouts("basic"), SLICED)
    for peer in runner.peers:
        runner.sweep(peer, runner.layouts("basic"), SLICED_PLAIN)


def report_without_mps(report: Report) -> None:
    columns = {"Datatype": Series(SLICED), **report.each_peer(SLICED_PLAIN, " contiguous")}
    ratios = {"/ best peer": (Series(SLICED), Series(SLICED_PLAIN, report.peers))}
    (figures,) = report.compare("Without MPS", SLICED, columns, ratios)
    report.target("Without MPS: datatype / best peer's contiguous message", figures, most=1)
