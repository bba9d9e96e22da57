"""Keeping the memory that one batch frees, for the next batch."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.
_LARGEST_BLOCK = 32 * 2**20  # The most that every glibc accepts.
_KEPT = 256 * 2**20


def keep_freed_memory() -> None:
    """glibc hands a batch's activations back to the kernel, which must then clear them again.

    In a virtual machine that takes up to a third of a step. This holds for the whole process.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_BLOCK)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT)
