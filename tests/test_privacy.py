"""No module reaches into another's private members."""

import ast
from pathlib import Path

import streamrep

#: Those of numba, `os`, named tuples and librdkafka, which are part of their interfaces.
FOREIGN = {"_cache", "_getvalue", "_exit", "_asdict", "_fields", "_make", "_replace"}
FOREIGN |= {"_ALL_BROKERS_DOWN", "_PARTITION_EOF"}


def trespasses(source):
    """The private names that a module takes from other objects or modules, and does not define itself."""
    own, used = set(), set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.FunctionDef(name=name) | ast.Name(id=name, ctx=ast.Store()):
                own.add(name)
            case ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name):
                own.add(name)
            case ast.Attribute(value=ast.Call(func=ast.Name(id="super"))):
                pass
            case ast.Attribute(attr=name):
                used.add(name)
            case ast.ImportFrom(module=str(module)) if module.startswith("streamrep"):
                home = Path(streamrep.__file__).parents[1].joinpath(*module.split("."))
                used |= {alias.name for alias in node.names if not (home / f"{alias.name}.py").exists()}
    return sorted(name for name in used - own - FOREIGN if name[0] == "_" != name[1:2] and name != "_")


def test_the_check_finds_a_trespass():
    source = "from streamrep.ledger.ledger import _LOG\ndef _mine(a): a._mine, a._lock, a.__class__"
    assert trespasses(source) == ["_LOG", "_lock"]


def test_no_module_uses_anothers_private_members():
    package = Path(streamrep.__file__).parent
    found = {str(p.relative_to(package)): trespasses(p.read_text("utf-8")) for p in package.rglob("*.py")}
    assert {name: members for name, members in found.items() if members} == {}
