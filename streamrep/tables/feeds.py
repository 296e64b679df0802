"""A product feed in XML, as RSS or Atom. Its entries are rewritten as JSON Lines."""

import json
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

from streamrep.core.errors import InputError
from streamrep.tables.nested import MAX_DEPTH


def copy_feed(file: IO[bytes], name: str, copy: Path) -> None:
    entries, parents = 0, list[ElementTree.Element]()
    with copy.open("w", encoding="utf-8") as target:
        try:
            for event, element in ElementTree.iterparse(file, ("start", "end")):
                if event == "start":
                    parents.append(element)
                    continue
                parents.pop()
                if parents and (_tag(parents[-1]), _tag(element)) in (("channel", "item"), ("feed", "entry")):
                    print(json.dumps(_members(element, MAX_DEPTH)), file=target)
                    parents[-1].remove(element)
                    entries += 1
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise InputError(f"cannot read {name} as XML: {error}") from None
    if not entries:
        raise InputError(f"{name} is XML, but not an RSS or Atom feed with entries; save the table as CSV")


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _members(element: ElementTree.Element, depth: int) -> dict[str, Any]:
    """A child that is repeated gives a list. One with a namespace, as `g:id` has, hides one without."""
    members: dict[str, dict[str, list[Any]]] = {}
    for child in sorted(element, key=lambda child: "base.google.com" not in child.tag):
        value = _members(child, depth - 1) if len(child) and depth else child.text or child.get("href")
        members.setdefault(_tag(child), {}).setdefault(child.tag, []).append(value)
    firsts = {tag: next(iter(spellings.values())) for tag, spellings in members.items()}
    return {tag: values[0] if len(values) == 1 else values for tag, values in firsts.items()}
