"""The formats of strings that Kubernetes checks. It ignores any other, and so do we."""

import base64
import ipaddress
import re
from collections.abc import Callable
from datetime import date
from email.utils import parseaddr
from urllib.parse import urlsplit

Test = Callable[[str], object]  # May also raise ValueError to say no.

_TIME = r"(?i)([01]\d|2[0-3]):[0-5]\d:[0-5]\d(.\d+)?(z|[+-]\d\d:\d\d)"
_BYTE = r"\s*+(0|[1-9]\d?|1\d\d|2[0-4]\d|25[0-5])\s*+"
_UNITS = {"ns", "us", "µs", "μs", "ms", "s", "m", "h", "hr", "d", "w", "wk"}
_LONG_UNITS = ("nano", "micro", "milli", "sec", "min", "hour", "day", "week")


def is_known(name: str) -> bool:
    return name.replace("-", "") in _TESTS


def fits(name: str, text: str) -> bool:
    try:
        return bool(_TESTS[name.replace("-", "")](text))
    except ValueError:
        return False


def _shaped(pattern: str) -> Test:
    return lambda text: re.fullmatch(pattern, text, re.ASCII)


def _uuid(version: str = r"[\da-f]", variant: str = r"[\da-f]") -> Test:
    digits = r"[\da-f]"
    return _shaped(
        f"(?i){digits}{{8}}-?{digits}{{4}}-?{version}{digits}{{3}}-?"
        f"{variant}{digits}{{3}}-?{digits}{{12}}"
    )


def _date(text: str) -> object:
    return re.fullmatch(r"\d{4}-\d\d-\d\d", text, re.ASCII) and date.fromisoformat(text)


def _date_time(text: str) -> object:
    return _date(text[:10]) and text[10:11] in "tT" and re.fullmatch(_TIME, text[11:], re.ASCII)


def _duration(text: str) -> bool:
    """As Go writes one, or in words: `1h30m`, `3 days`."""
    units = re.findall(r"\d\s*+([a-zµμ]+)", text.lower())
    return text in ("0", "+0", "-0") or any(u in _UNITS or u.startswith(_LONG_UNITS) for u in units)


def _uri(text: str) -> object:
    if re.search(r"[\x00-\x1f\x7f]", text):
        return False
    parts = urlsplit(text)
    return text.startswith("/") or (parts.scheme and " " not in parts.netloc)


def _email(text: str) -> object:
    return len(text) < 1000 and re.fullmatch(r"[^@\s]+@[^@\s]+", parseaddr(text)[1])


def _hostname(text: str) -> bool:
    labels = text.split(".")
    return (
        len(text) <= 255
        and all(re.fullmatch(r"[^\W_](([^\W_]|-){0,61}[^\W_])?", label) for label in labels)
        and (len(labels) == 1 or (len(labels[-1]) > 1 and labels[-1].isalpha()))
    )


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """Leading zeros are allowed, and zones are not."""
    if "%" in text or len(text) > 100:
        raise ValueError(text)
    return ipaddress.ip_address(text if ":" in text else re.sub(r"\b0+(?=\d)", "", text))


def _cidr(text: str) -> bool:
    address, _, bits = text.partition("/")
    return bits.isascii() and bits.isdigit() and int(bits) <= _address(address).max_prefixlen


def _mac(text: str) -> bool:
    for separator, width in (":", 2), ("-", 2), (".", 4):
        groups = text.split(separator)
        if len(groups) * width in (12, 16, 40):
            return all(re.fullmatch(f"[0-9a-fA-F]{{{width}}}", group) for group in groups)
    return False


def _isbn10(text: str) -> bool:
    if not re.fullmatch(r"[0-9]{9}[0-9X]", bare := re.sub(r"[\s-]", "", text)):
        return False
    return sum(at * "0123456789X".index(digit) for at, digit in enumerate(bare, 1)) % 11 == 0


def _isbn13(text: str) -> bool:
    if not re.fullmatch(r"[0-9]{13}", bare := re.sub(r"[\s-]", "", text)):
        return False
    return sum(int(digit) * (3 if at % 2 else 1) for at, digit in enumerate(bare)) % 10 == 0


def _credit_card(text: str) -> bool:
    """Its length and Luhn's checksum."""
    digits = re.sub(r"[^0-9]", "", text)[::-1]
    terms = (sum(divmod(int(digit) * (1 + at % 2), 10)) for at, digit in enumerate(digits))
    return 13 <= len(digits) <= 16 and sum(terms) % 10 == 0


_TESTS: dict[str, Test] = {
    "bsonobjectid": _shaped("[0-9a-fA-F]{24}"),
    "byte": lambda text: len(text) % 4 == 0 and base64.b64decode(text, validate=True),
    "cidr": _cidr,
    "creditcard": _credit_card,
    "date": _date,
    "datetime": _date_time,
    "duration": _duration,
    "email": _email,
    "hexcolor": _shaped("#?([0-9a-fA-F]{3}){1,2}"),
    "hostname": _hostname,
    "ipv4": lambda text: "." in text and _address(text),
    "ipv6": lambda text: ":" in text and _address(text),
    "isbn": lambda text: _isbn10(text) or _isbn13(text),
    "isbn10": _isbn10,
    "isbn13": _isbn13,
    "mac": _mac,
    "password": lambda _: True,
    "rgbcolor": _shaped(rf"rgb\({_BYTE},{_BYTE},{_BYTE}\)"),
    "ssn": _shaped(r"\d{3}[- ]\d\d[- ]\d{4}"),
    "uri": _uri,
    "uuid": _uuid(),
    "uuid3": _uuid("3"),
    "uuid4": _uuid("4", "[89ab]"),
    "uuid5": _uuid("5", "[89ab]"),
}
