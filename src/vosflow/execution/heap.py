"""Keeps a long job's resident memory near the size of its live objects."""

import ctypes
import platform
import threading
import time

# Pages that are released and then needed again are faulted in, so a shorter interval costs time.
TRIM_INTERVAL_SECONDS = 20


def start_heap_trimming() -> None:
    """Periodically return free pages to the operating system.

    glibc shrinks its heap only from the top, and small results that lie between freed frames would
    make it grow with the video's length.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    malloc_trim = ctypes.CDLL(None).malloc_trim

    def trim_heap() -> None:
        while True:
            time.sleep(TRIM_INTERVAL_SECONDS)
            malloc_trim(ctypes.c_size_t(0))

    threading.Thread(target=trim_heap, daemon=True).start()
