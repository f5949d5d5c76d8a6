"""Answers _peer.py's calls with the methods of one module's `Peer`."""

import fcntl
import importlib
import os
import pickle
import socket
import struct
import sys
import time
from typing import Any, NamedTuple


class SelfTimed(NamedTuple):
    """A method's result, if only a part of the call counts."""

    seconds: float
    result: Any


def bring_loopback_up() -> None:
    set_flags, up_and_running = 0x8914, 0x41
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up_and_running))


def main() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("A peer may run only where there is no network but loopback.")
    bring_loopback_up()
    # What the peer or its children print or read must not meet the calls.
    calls, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    peer = importlib.import_module(sys.argv[1]).Peer()
    while calls.peek(1):
        method, arguments = pickle.load(calls)
        start = time.perf_counter()
        result = getattr(peer, method)(*arguments)
        if not hasattr(result, "seconds"):
            result = SelfTimed(time.perf_counter() - start, result)
        pickle.dump(tuple(result), replies)
        replies.flush()


if __name__ == "__main__":
    main()
