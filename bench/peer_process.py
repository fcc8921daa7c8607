"""One case's PyTorch peers, in a process of their own.

Compiling them takes far longer than timing them, and only the timing needs the GPU to itself.
"""

import multiprocessing
import os
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from gpu_cases import Case


def _serve(parent: Connection, case: Case, model: Path, peers: list[str]) -> None:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # The tables have stdout to themselves.
    import gpu_peers

    network = gpu_peers.Network(model, case.batch, case.is_stock)
    replays = {
        peer: [gpu_peers.Replay(forward, network.input) for forward in network.set_ups(peer)]
        for peer in peers
    }
    parent.send((gpu_peers.versions(), network.original is not None))
    parent.recv()
    parent.send({peer: min(replay.median_ms() for replay in replays[peer]) for peer in peers})


class PeerProcess:
    """If it fails, its traceback is on stderr and it has no times."""

    def __init__(self, case: Case, model: Path, peers: list[str], timeout: float | None) -> None:
        """Return when the peers are ready to be timed, or give up after `timeout` seconds."""
        self.versions = ""
        self.runs_original = False
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, case, model, peers))
        self._process.start()
        theirs.close()
        if not self._connection.poll(timeout):
            print(f"{case}: the peers were not ready in time", file=sys.stderr, flush=True)
            self.close()
            return
        with suppress(EOFError):
            self.versions, self.runs_original = self._connection.recv()
            print(f"{case}: the peers are ready", file=sys.stderr, flush=True)

    def times(self) -> dict[str, float]:
        """Return each peer's milliseconds for a batch."""
        with suppress(EOFError, ConnectionError):
            self._connection.send(None)
            return dict(self._connection.recv())
        return {}

    def close(self) -> None:
        self._process.terminate()
        self._process.join()
