"""Ctrl-C that works on time."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130
NOTICE = "Stopped. Finished trials are kept; the same command goes on from there."
_GRACE_SECONDS = 1.3
_SHOW_CURSOR = "\x1b[?25h\n"


@contextmanager
def stopping_promptly() -> Iterator[None]:
    """Ends the process if KeyboardInterrupt has not left this block soon after Ctrl-C.

    Python sees a signal only between its own steps, not inside a compiler or a file reader.
    Ending at any moment is safe, as every write is atomic.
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
                    os.write(2, f"{_SHOW_CURSOR if sys.stderr.isatty() else ''}{NOTICE}\n".encode())
                    os._exit(INTERRUPTED)

    earlier = signal.set_wakeup_fd(bell.fileno())
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        left.set()
        signal.set_wakeup_fd(earlier)
        bell.close()
