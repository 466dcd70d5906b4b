"""One spelling for each JSON value, so that equal documents have equal fingerprints."""

import json

import msgspec
from msgspec import Raw

# Longer numbers stay in exponent form, or `1e999999` would grow into a megabyte.
_MOST_DIGITS_SPELLED_OUT = 64
_TOO_MANY_ZEROS = b"0" * (_MOST_DIGITS_SPELLED_OUT + 1)


def _exact_number(text: str) -> int | Raw:
    """Respell a number. A float would round it."""
    if (
        "." in text
        and "e" not in text
        and "E" not in text
        and len(text) <= _MOST_DIGITS_SPELLED_OUT
    ):
        if text[-1] == "0":  # Such as 19.90.
            text = text.rstrip("0").removesuffix(".")
        return 0 if text == "-0" else Raw(text)
    mantissa, _, exponent = text.lower().partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits = (whole + fraction).lstrip("-0")
    significant = digits.rstrip("0")
    if not significant:
        return 0
    power = int(exponent or 0) - len(fraction) + len(digits) - len(significant)
    sign = "-" if text[0] == "-" else ""
    if 0 <= power <= _MOST_DIGITS_SPELLED_OUT:
        return Raw(f"{sign}{significant}{'0' * power}")
    if -_MOST_DIGITS_SPELLED_OUT <= power < 0:
        padded = significant.rjust(1 - power, "0")
        return Raw(f"{sign}{padded[:power]}.{padded[power:]}")
    return Raw(f"{sign}{significant}e{power}")


_decode = msgspec.json.Decoder(float_hook=_exact_number).decode
_encode = msgspec.json.Encoder(order="sorted").encode


def canonical_json(document: bytes) -> bytes:
    """The canonical spelling of `document`, or `document` itself if it does not parse."""
    try:
        canonical = _encode(_decode(document))
        if _TOO_MANY_ZEROS not in canonical:
            return canonical
        # It may hold a whole number that belongs in exponent form, and msgspec has no hook for one.
        return _encode(json.loads(canonical, parse_int=_exact_number, parse_float=_exact_number))
    except (ValueError, RecursionError):
        return document
