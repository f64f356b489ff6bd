"""Mends the wrappers of mpi_f08. MPICH's generator calls these as it writes each one.

It runs under the system's Python, which may be as old as 3.6.
"""

import re
from typing import Any, Dict, List, Tuple

ONLY_AN_ADDRESS = re.compile(r"_(Get_address|Free_mem|Win_detach|File_\w+_end)$")
OUTLASTS_THE_CALL = re.compile(r"_(begin$|enqueue$)|attach")
IN_BLOCKS = {"sendbuf": r"scatter|alltoall", "recvbuf": r"gather|alltoall"}
HANDLERS = {"COMMUNICATOR": "Comm", "WINDOW": "Win", "FILE": "File"}


def remove_datatypes(before: List[str]) -> Dict[str, Tuple[str, str]]:
    """Returns the names of each buffer's count and datatype, where it has both."""
    found = {}
    for index, line in reversed(list(enumerate(before))):
        match = re.search(r"cdesc_create_datatype\((\w+), (\w+), (\w+),", line)
        if match:
            found[match[1]] = match[2], match[3]
            del before[index - 1 : before.index("}", index) + 1]
    return found


def take_sections(call: Dict[str, Any], before: List[str], after: List[str]) -> None:
    """Edits the lines of C around a call, so that its buffers go to ucxvmm_sections.h.

    MPICH takes a datatype for some buffers, also for those that hold a block for each rank, and
    takes all others to be contiguous.
    """
    name, parameters = call["name"], call["parameters"]
    if ONLY_AN_ADDRESS.search(name):
        return
    kinds = {one["kind"] for one in parameters}
    given = {one["kind"]: one["name"] for one in parameters if one["param_direction"] != "out"}
    comm = given.get("COMMUNICATOR", "MPI_COMM_SELF")
    may_copy = not (kinds & {"REQUEST", "WINDOW"} or OUTLASTS_THE_CALL.search(name))
    reduces = "OPERATION" in kinds and "WINDOW" not in kinds
    described = remove_datatypes(before)
    for one in (one for one in parameters if one["kind"] == "BUFFER"):
        buffer = one["name"]
        in_blocks = buffer in IN_BLOCKS and re.search(IN_BLOCKS[buffer], name.lower())
        count, datatype = ("", "") if reduces or in_blocks else described.get(buffer, ("", ""))
        typed = f"{count}, &{datatype}_i" if count else "0, NULL"
        before += [
            f"MPIDI_UCXVMM_section {buffer}_s = {{{buffer}, {comm}, {may_copy:d}}};",
            f"err = err ? err : MPIDI_UCXVMM_open_section(&{buffer}_s, &{buffer}_i, {typed});",
        ]
        if count:
            before.append(f"if ({datatype}_i != {datatype}) {count}_i = 1;")
        written = one["param_direction"] != "in"
        after.append(f"err = MPIDI_UCXVMM_close_section(&{buffer}_s, {written:d}, err);")
    kind = next((kind for kind in HANDLERS if kind in given), "COMMUNICATOR")
    before.append(
        f"if (err) PMPI_{HANDLERS[kind]}_call_errhandler({given.get(kind, comm)}, err); else"
    )


def count_neighbours(lines: List[str], uses: Dict[str, int]) -> None:
    """Adds Fortran that finds the degrees in any topology, where MPICH knows only one."""
    calls = "Topo_test", "Cartdim_get", "Comm_rank", "Graph_neighbors_count"
    uses.update(dict.fromkeys([*(f"MPIR_{call}_c" for call in calls), "MPI_CART", "MPI_GRAPH"], 1))
    lines += [
        "indegree = 0",
        "outdegree = 0",
        "err = MPIR_Topo_test_c(comm_c, weighted)",
        "IF (weighted == MPI_CART) THEN",
        "    err = MPIR_Cartdim_get_c(comm_c, indegree)",
        "    indegree = 2 * indegree",
        "    outdegree = indegree",
        "ELSE IF (weighted == MPI_GRAPH) THEN",
        "    err = MPIR_Comm_rank_c(comm_c, outdegree)",
        "    err = MPIR_Graph_neighbors_count_c(comm_c, outdegree, indegree)",
        "    outdegree = indegree",
        "ELSE",
        "    err = MPIR_Dist_graph_neighbors_count_c(comm_c, indegree, outdegree, weighted)",
        "END IF",
    ]
