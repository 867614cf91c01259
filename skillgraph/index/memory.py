"""Keep a server small after it has built an index."""

import ctypes
import sys


def release_memory() -> None:
    """Hand freed memory back to the system. glibc would keep most of what a build has used."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
