"""Make Ctrl-C stop a run promptly."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

INTERRUPTED = 130
NOTICE = "Stopped. Finished trials are kept; the same command goes on from there."
_GRACE_SECONDS = 1.3
_SHOW_CURSOR = "\x1b[?25h\n"


def end_at_once(message: str, status: int) -> NoReturn:
    """From any thread. It is safe at any moment, as every write is atomic."""
    os.write(2, f"{_SHOW_CURSOR if sys.stderr.isatty() else ''}{message}\n".encode())
    os._exit(status)


@contextmanager
def stopping_promptly() -> Iterator[None]:
    """Ends the process if KeyboardInterrupt has not left this block soon after Ctrl-C.

    Python sees a signal only between its own steps, not inside a compiler or a file reader.
    """
    if threading.current_thread() is not threading.main_thread():  # only that one receives signals
        yield
        return
    left = threading.Event()
    listener, bell = socket.socketpair()
    bell.setblocking(False)

    def watch() -> None:
        with listener:
            while heard := listener.recv(1):
                if heard[0] == signal.SIGINT and not left.wait(_GRACE_SECONDS):
                    end_at_once(NOTICE, INTERRUPTED)

    earlier = signal.set_wakeup_fd(bell.fileno())
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        left.set()
        signal.set_wakeup_fd(earlier)
        bell.close()
