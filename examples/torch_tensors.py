"""Passes PyTorch tensors round a ring, and sums them, while the allocator remaps their memory.

Run: PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True mpiexec -n 2 python3 torch_tensors.py
"""

import torch
from mpi4py import MPI

# Expandable segments are made of 20 MiB handles, so each of these spans several.
MEBIBYTES = (50, 70, 50, 30)


def tensor_of(rank: int, step: int) -> torch.Tensor:
    count = MEBIBYTES[step] * 2**20 // 4
    return torch.arange(count, dtype=torch.int32, device="cuda") + 1000 * step + rank


def count_wrong(comm: MPI.Intracomm, step: int) -> int:
    left, right = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    mine = tensor_of(comm.rank, step)
    theirs = torch.zeros_like(mine)

    torch.cuda.synchronize()  # MPI knows nothing of streams
    comm.Sendrecv(mine, right, recvbuf=theirs, source=left)
    comm.Allreduce(MPI.IN_PLACE, mine, MPI.SUM)

    total = tensor_of(0, step) * comm.size + sum(range(comm.size))
    return int((theirs != tensor_of(left, step)).sum()) + int((mine != total).sum())


def main() -> None:
    comm = MPI.COMM_WORLD
    torch.cuda.set_device(comm.rank % torch.cuda.device_count())
    wrong = 0
    for step in range(len(MEBIBYTES)):
        wrong += count_wrong(comm, step)
        torch.cuda.empty_cache()  # the next tensors get new memory at the same addresses
    wrong = comm.allreduce(wrong)
    if comm.rank == 0:
        print(f"{wrong} elements differ")
    raise SystemExit(wrong != 0)


if __name__ == "__main__":
    main()
