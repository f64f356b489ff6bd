"""Passes a face of a CuPy array round a ring, with no packing.

Run: mpiexec -n 2 python3 cupy_faces.py
"""

import cupy
from mpi4py import MPI

EDGE = 130
DEPTH = 2


def face(start: int) -> MPI.Datatype:
    """The planes from `start` on along the last axis, whose elements lie far apart."""
    return MPI.DOUBLE.Create_subarray([EDGE] * 3, [EDGE, EDGE, DEPTH], [0, 0, start]).Commit()


def field_of(rank: int) -> cupy.ndarray:
    return cupy.arange(EDGE**3, dtype=cupy.float64).reshape([EDGE] * 3) + rank * EDGE**3


def main() -> None:
    comm = MPI.COMM_WORLD
    left, right = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    cupy.cuda.Device(comm.rank % cupy.cuda.runtime.getDeviceCount()).use()
    field = field_of(comm.rank)
    boundary, ghosts = face(EDGE - DEPTH), face(0)

    cupy.cuda.get_current_stream().synchronize()  # MPI knows nothing of streams
    comm.Sendrecv([field, 1, boundary], right, recvbuf=[field, 1, ghosts], source=left)

    expected = field_of(comm.rank)
    expected[:, :, :DEPTH] = field_of(left)[:, :, -DEPTH:]
    wrong = comm.allreduce(int((field != expected).sum()))
    boundary.Free()
    ghosts.Free()
    if comm.rank == 0:
        print(f"{wrong} elements differ")
    raise SystemExit(wrong != 0)


if __name__ == "__main__":
    main()
