"""Importing a component cheaply. A cluster starts eleven processes at once, and waits for all."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

AUTHORITIES = "SSL_CERT_FILE"


@contextmanager
def cheap_imports() -> Iterator[None]:
    """For the imports of a `__main__`, which must then give aiohttp a TLS context for each use.

    aiohttp makes two default contexts as it is imported, and parses all of the system's authorities
    for each. And the garbage collector would search the modules again and again as they grow.
    """
    given = os.environ.get(AUTHORITIES)
    os.environ[AUTHORITIES] = os.devnull
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        if given is None:
            del os.environ[AUTHORITIES]
        else:
            os.environ[AUTHORITIES] = given
