"""Check the installed package: it is not the checkout, it is typed, and it takes no other top-level name."""

import sys
from importlib.metadata import files
from pathlib import Path

import streamrep

package = Path(streamrep.__file__).parent
assert package.is_relative_to(sys.prefix), f"streamrep was imported from {package}"
assert (package / "py.typed").is_file(), "py.typed is missing"
names = {file.parts[0] for file in files("streamrep") or []}
strays = {name for name in names if name not in ("streamrep", "..") and not name.endswith(".dist-info")}
assert not strays, f"the package also installs {sorted(strays)}"
