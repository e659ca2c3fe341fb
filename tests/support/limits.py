"""Resource limits that simulate a full disk."""

import contextlib

import pytest


@contextlib.contextmanager
def limit_file_size(byte_count):
    """Make every write beyond `byte_count` bytes of a file fail."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
