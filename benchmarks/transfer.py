"""Moves a tensor between Python and the coordinator, beside a bare gRPC stream of equal TLS."""

import argparse
import contextlib
import itertools
import subprocess
from collections.abc import Iterator
from pathlib import Path

import grpc
import numpy as np

import insitu
from _figures import report
from _timing import Contender, compare, timed

CHUNK = bytes(1 << 20)
TARGET = 0.7


@contextlib.contextmanager
def bare_channel(server: Path, client: Path) -> Iterator[grpc.Channel]:
    """To cpp/bare_stream.cc, between these two identities."""
    with subprocess.Popen(["insitu-bare-stream", server], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None
            files = ((client / name).read_bytes() for name in ("ca.pem", "key.pem", "cert.pem"))
            with grpc.secure_channel(
                process.stdout.readline().decode().strip(),
                grpc.ssl_channel_credentials(*files),
                [("grpc.enable_http_proxy", 0)],
            ) as channel:
                yield channel
        finally:
            process.kill()


def in_mapped_memory(contender: Contender, size: int) -> Contender:
    """A hypervisor takes a guest's free pages away, and can need seconds to map them again."""

    def run() -> tuple[float, object]:
        np.ones(2 * size, np.uint8)
        return contender()

    return run


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench transfer", description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=1024, help="64 or more")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if options.mebibytes < 64:
        parser.error("scatter sends a smaller array only with its first job")
    array = np.random.default_rng(0).random((options.mebibytes, len(CHUNK) // 8))
    print(f"a tensor of {options.mebibytes:,} MiB, in messages of 1 MiB")

    with (
        insitu.local_cluster({}) as cluster,
        bare_channel(cluster.identity("bare", "coordinator"), cluster.identity()) as channel,
    ):
        session = cluster.connect()
        held = session.scatter(array)
        np.testing.assert_array_equal(held.compute(), array)

        def exchange(messages: Iterator[bytes], method: str) -> int:
            return sum(map(len, channel.stream_stream(method)(messages, timeout=600)))

        def bare_up() -> None:
            exchange(itertools.repeat(CHUNK, options.mebibytes), "/Bare/Take")

        def bare_down() -> None:
            assert exchange(iter(()), f"/Bare/Give{options.mebibytes}") == array.nbytes

        for direction, ours, bare in [
            ("to the coordinator", lambda: session.scatter(array), bare_up),
            ("from the coordinator", held.compute, bare_down),
        ]:
            print(direction)
            contenders = {
                "insitu": in_mapped_memory(timed(ours), array.nbytes),
                "bare gRPC": in_mapped_memory(timed(bare), array.nbytes),
            }
            medians = compare(contenders, options.repeats)
            share = medians["bare gRPC"] / medians["insitu"]
            measured = f"a tensor {direction}: {share:.0%} of a bare stream's speed"
            report(measured, f"{TARGET:.0%}", share >= TARGET)


if __name__ == "__main__":
    main()
