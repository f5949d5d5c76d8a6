"""An HTTP CONNECT proxy to loopback ports, which holds all bytes back for a while."""

import asyncio
import contextlib
import multiprocessing
import socket
from collections.abc import Iterator


async def _forward(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    loop = asyncio.get_running_loop()
    with contextlib.suppress(ConnectionError):
        while data := await source.read(1 << 20):
            loop.call_later(delay, sink.write, data)
    loop.call_later(delay, sink.close)


async def _serve(listener: socket.socket, delay: float) -> None:
    async def tunnel(near_in: asyncio.StreamReader, near_out: asyncio.StreamWriter) -> None:
        near_out.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        target = (await near_in.readuntil(b"\r\n\r\n")).split()[1]
        far_in, far_out = await asyncio.open_connection("127.0.0.1", int(target.split(b":")[-1]))
        near_out.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(_forward(near_in, far_out, delay), _forward(far_in, near_out, delay))

    await (await asyncio.start_server(tunnel, sock=listener)).serve_forever()


def _run(listener: socket.socket, delay: float) -> None:
    asyncio.run(_serve(listener, delay))


@contextlib.contextmanager
def delaying_proxy(round_trip_seconds: float) -> Iterator[str]:
    """Gives its URL. It has a process of its own, so that it never waits for the caller."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.get_context("spawn").Process(
            target=_run, args=(listener, round_trip_seconds / 2), daemon=True
        )
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
            process.join()
