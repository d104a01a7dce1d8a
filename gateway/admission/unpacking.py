"""Undoes a request's `Content-Encoding`."""

import gzip
import sys
import zlib
from collections.abc import Callable
from io import BytesIO

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

UNPACKING_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError)


def _gzip(packed: bytes, most: int) -> bytes:
    return gzip.GzipFile(fileobj=BytesIO(packed)).read(most)


def _zstd(packed: bytes, most: int) -> bytes:
    return zstd.ZstdFile(BytesIO(packed)).read(most)


def _deflate(packed: bytes, most: int) -> bytes:
    has_zlib_header = packed[0] & 0x0F == zlib.DEFLATED  # some clients leave it out
    return zlib.decompressobj(zlib.MAX_WBITS if has_zlib_header else -zlib.MAX_WBITS).decompress(packed, most)


# Each stops after the given number of bytes.
UNPACKERS: dict[str, Callable[[bytes, int], bytes]] = {"gzip": _gzip, "zstd": _zstd, "deflate": _deflate}
