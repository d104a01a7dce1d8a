"""Finds vectors that mean nothing. Once in an index, they would spoil its searches without a sign."""

import binascii
import re

from providers.errors import InvalidResponseException
from providers.wire import loads
from providers.wire.checked import MalformedError

_DIGIT_ABOVE_ZERO = re.compile(rb"[1-9]")


def judge_vector(written: bytes, *, may_be_zero: bool) -> None:
    """`written` is JSON: a list of numbers, or 32-bit floats in base 64. No number is parsed."""
    if written.startswith(b'"'):
        # A float's last byte has its sign and most of its exponent, which is all ones in NaN and infinity.
        exponents = _unpacked(written)[3::4]
        has_gap, is_zero = b"\x7f" in exponents or b"\xff" in exponents, not exponents.strip(b"\x00\x80")
    else:
        has_gap, is_zero = b"n" in written or b'"' in written, not _DIGIT_ABOVE_ZERO.search(written)
    if has_gap:
        raise InvalidResponseException("a vector holds a null or NaN", provider_status=200)
    if is_zero and not may_be_zero:
        raise InvalidResponseException("a vector is all zero", provider_status=200)


def _unpacked(written: bytes) -> bytes:
    try:
        return binascii.a2b_base64(loads(written))
    except ValueError as error:
        raise MalformedError("a vector is not in base 64") from error
