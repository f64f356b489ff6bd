"""The machine's state during a run: its network and MPS."""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def keep_to_loopback() -> None:
    """Moves to a network namespace of its own, if it may.

    Open MPI's launcher does not start on some machines' interfaces. MPS and all jobs inherit this.
    """
    clone_newnet, siocsifflags, iff_up = 0x40000000, 0x8914, 1
    if ctypes.CDLL(None).unshare(clone_newnet) == 0:
        with socket.socket() as handle:
            fcntl.ioctl(handle, siocsifflags, struct.pack("16sh22x", b"lo", iff_up))


class Mps:
    """A private server, held by a shell that stops it when its input closes."""

    NAMES = ("CUDA_MPS_PIPE_DIRECTORY", "CUDA_MPS_LOG_DIRECTORY")
    SCRIPT = 'source "$0"; trap stop_mps EXIT; start_mps >&2 && echo "$mps_directory" && read -r'

    def __init__(self) -> None:
        self._shell: subprocess.Popen[str] | None = None

    def start(self) -> bool:
        if self._shell is None:
            self._shell = subprocess.Popen(
                ["bash", "-c", self.SCRIPT, ROOT / "scripts/launch.sh"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            assert self._shell.stdout is not None
            if directory := self._shell.stdout.readline().strip():
                os.environ.update(dict.fromkeys(self.NAMES, directory))
            else:
                self.stop()
        return self._shell is not None

    def stop(self) -> None:
        if self._shell is not None:
            self._shell.communicate()
            self._shell = None
        for name in self.NAMES:
            os.environ.pop(name, None)
