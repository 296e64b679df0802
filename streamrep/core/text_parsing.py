"""Numbers and dates that arrive as text, one at a time. A table's are read by column, in `tables`."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from streamrep.core.errors import InputError
from streamrep.core.inputs import MAX_MAGNITUDE

#: The signs and codes of currencies, as a pattern for both Python and DuckDB.
CURRENCY = (
    r"(?:US|AU?|CA?|NZ|HK|R|S)?\$|[€£¥₹₩₺₽₪₫฿]|zł|Kč|kr\.?|USD|EUR|GBP|JPY|CAD|AUD|NZD|CHF|CNY|HKD|SGD|INR|"
    "KRW|TWD|THB|MYR|IDR|PHP|VND|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RON|BGN|UAH|RUB|TRY|ILS|AED|SAR|EGP|ZAR|NGN|"
    "KES|BRL|MXN|ARS|CLP|COP|PEN"
)
#: A float holds every whole number up to this one.
MAX_EXACT = 2**53

_LONGEST = 64
_PRICE = re.compile(f"^(-?)(?:{CURRENCY}) ?| ?(?:{CURRENCY})$", re.IGNORECASE)
_NUMBER = r"[-+]?((0|[1-9]\d*|[1-9]\d{{0,2}}([{0} ']\d{{3}})+)([{1}]\d*)?|[{1}]\d+)(E[-+]?\d+)?"
_OFFSET = re.compile(r" ?([-+]\d\d:?\d\d)( [A-Z]{3,5})?$| (UTC|GMT)$")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def read_number(text: str) -> float | None:
    """A number, a price, `true`, `false`, or a date as Unix seconds. None for other text, and for `007`.

    Text that has two readings is refused with a predicate, to which the caller adds the subject.

    >>> [read_number(text) for text in ("3.50", "1.204,50 €", "15.00 usd", "1970-01-02", "XL")]
    [3.5, 1204.5, 15.0, 86400.0, None]
    """
    if len(text) > _LONGEST:
        return None
    text = " ".join(text.upper().split())
    if text in ("TRUE", "FALSE"):
        return float(text == "TRUE")
    digits, scale = _PRICE.sub(r"\1", text).removesuffix("%").strip(), 100 if text.endswith("%") else 1
    readings = [
        float(re.sub(f"[{grouping} ']", "", digits).replace(",", ".")) / scale
        for grouping, decimal in (",.", ".,")
        if re.fullmatch(_NUMBER.format(grouping, decimal), digits, re.ASCII)
    ]
    if len(set(readings)) > 1 and "," in digits:
        raise InputError(f"is {text!r}, which may hold a decimal comma or a thousands mark; send a number")
    if readings:
        return readings[0] if abs(readings[0]) <= MAX_MAGNITUDE else None
    return _read_date(text) if re.search(r"\d{4}", text) and not text.isdigit() else None


def _read_date(text: str) -> float | None:
    readings = set()
    try:
        readings.add(datetime.fromisoformat(_OFFSET.sub(lambda found: found[1] or "Z", text)))
    except ValueError:
        spaced = re.sub(r"[-/., ]+", " ", text)
        if re.match(r"(\d+|[A-Z]{3,9}) (\d+|[A-Z]{3,9}) \d+( \d+:|$)", spaced):
            for spelling in (day + clock for day in _DAYS for clock in _CLOCKS):
                with suppress(ValueError):
                    readings.add(datetime.strptime(spaced, spelling))
    if len(readings) > 1:
        raise InputError(f"is {text!r}, which may put the day or the month first; write it as 2024-03-14")
    return next(((time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp() for time in readings), None)
