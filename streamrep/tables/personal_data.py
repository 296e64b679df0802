"""E-mail addresses, phone numbers and street addresses, which a shop's exports hold and a model must not."""

import re
from collections.abc import Sequence
from typing import Any

from streamrep.tables.names import NO, YES, is_label, is_named_as, words

_EMAIL = r"[\w.+'-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,5}\.[A-Za-z]{2,24}"
_PHONE = r"\B\+\d{1,3}(?:[ .()-]{0,2}\d){7,12}\b|(?:\(\d{3}\) ?|\b\d{3}[.-])\d{3}[ .-]\d{4}\b"
_STREET = (
    r"\b\d{1,5}[A-Za-z]?,? (?:[A-Z\d][\w.'-]{0,20} ){1,3}"
    r"(?i:street|st|road|rd|avenue|ave|lane|ln|boulevard|blvd|terrace|drive|dr|way|court|ct|place|close)\b"
)
#: What is taken out of other text, as patterns for both Python and DuckDB. A product may be a "29er Road".
CONTACTS = {"items": f"{_EMAIL}|{_PHONE}", "users": f"{_EMAIL}|{_PHONE}|{_STREET}"}

_NAMED = {
    "e-mail addresses": ("e ?mail|mail|contact", r"@"),
    "phone numbers": (
        r"(tele|cell)?phone|tel|telefon\w*|mobile|cell|fax|whats ?app|contact",
        r"(\d\D{0,2}){7}",
    ),
    "street addresses": (
        r"(billing|shipping|street|home)?address|addr|adresse|street|strasse|direcci[oó]n",
        ".",
    ),
    "IP addresses": ("ip", r"[.:]\w+[.:]"),
    "people's names": (r"(first|last|full|given|family|customer|billing|shipping|sur) ?name", "."),
    "passwords": (r"password|passwd|(access|api|auth) (token|key)", ".{8}"),
}
#: The parts of an address that many people share, and what else has "street" in its name.
_SHARED = re.compile(
    r"\b(city|town|country|province|state|region|county|zip|postcode|postal|type|date|price)\b"
)
_CONTACTS = {"e-mail addresses": _EMAIL, "phone numbers": _PHONE, "street addresses": _STREET}


def personal_data(name: str, cells: Sequence[str]) -> str | None:
    """What a column holds that tells a person apart, by its name or by most of a sample of its cells."""
    cells, spaced = [cell[:200] for cell in cells], words(name)
    if all(cell.lower() in YES + NO for cell in cells):  # such as "Accepts Email Marketing"
        return None
    for what, (named, pattern) in _NAMED.items():
        fits = re.search(rf"\b({named})\b", spaced) and any(re.search(pattern, cell) for cell in cells)
        if fits and not (what == "street addresses" and _SHARED.search(spaced)):
            return what
    for what, pattern in _CONTACTS.items():
        if what == "e-mail addresses" or not only_looks_personal(name):
            found = [re.search(pattern, cell) for cell in cells]
            if 2 * sum(one is not None and 4 * len(one[0]) > len(one.string) for one in found) > len(cells):
                return what
    return None


def only_looks_personal(name: str) -> bool:
    """A title may read like an address, and a product's code like a phone number."""
    return is_label(name) or is_named_as(name, "identifier") or is_named_as(name, "code")


def without_contacts(cell: Any, pattern: str = CONTACTS["users"]) -> Any:
    """Text or tags, less any e-mail address, phone number or street address within. None if that is all."""
    if isinstance(cell, tuple):
        return tuple(filter(None, (without_contacts(tag, pattern) for tag in cell))) or None
    return re.sub(pattern, "", cell).strip() or None if isinstance(cell, str) else cell
