"""Ctrl-C and its kin, turned into a request to stop at a safe moment."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PATIENCE = 2  # seconds; launchers pass a signal on, so one key press can arrive twice


@contextmanager
def deferred(stop: Callable[[], None]) -> Iterator[list[int]]:
    """Calls `stop` on Ctrl-C, SIGTERM or a hang-up, and lists those that came. A later Ctrl-C interrupts at once."""
    caught: list[int] = []
    times: list[float] = []

    def handle(number: int, _: object) -> None:
        caught.append(number)
        times.append(time.monotonic())
        if number == signal.SIGINT and times[-1] - times[0] > PATIENCE:
            raise KeyboardInterrupt
        stop()

    previous = {number: signal.signal(number, handle) for number in _signals()}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)


def _signals() -> list[int]:
    if threading.current_thread() is not threading.main_thread():
        return []
    hang_up = getattr(signal, "SIGHUP", None)  # Windows has none, and nohup ignores it
    return [
        signal.SIGINT,
        signal.SIGTERM,
        *([hang_up] if hang_up and signal.getsignal(hang_up) != signal.SIG_IGN else []),
    ]
