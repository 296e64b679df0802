"""Time and memory of reading an export, at two lengths: python benchmarks/reader_scale.py [ROWS [FILE...]]

Each layout of shop_exports.py is read at a tenth of ROWS and at ROWS, by default 500,000, in a process of its
own that has first read the small sample. Memory is the process's peak, less what it held before. Needs Linux.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import cpu_seconds, note, print_header, print_row
from shop_exports import FILES, Shop, write

from streamrep.tables import read_attributes, read_history

SAMPLES = Path(__file__).parents[1] / "examples" / "exports"


def memory(field: str) -> int:
    """The process's own bytes. The peak that `getrusage` gives would count its parent's too."""
    return 1_024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(name: str, path: str) -> dict[str, float]:
    read = read_attributes if re.search("products|items|users|customers|feed[.]", name) else read_history
    read(SAMPLES / name)
    before = memory("VmRSS")
    seconds = cpu_seconds(read, path)
    return {"seconds": seconds, "bytes": memory("VmHWM") - before}


def run(name: str, size: int) -> dict[str, float]:
    note(f"{name}: a shop of {12 * size:,} products and customers")
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, name), FILES[name](Shop(size)))
        return json.loads(subprocess.check_output([sys.executable, __file__, "--measure", name, str(path)]))


def main(rows: int, names: list[str]) -> None:
    print_header("File", f"CPU seconds, {rows // 10:,} and {rows:,} rows", "Ratio", "MB", "Ratio")
    for name in names:
        one, two = (sum(1 for _ in FILES[name](Shop(size))) for size in (1, 2))
        size = rows // 10 // (two - one)
        short, long = run(name, size), run(name, 10 * size)
        cells = [name]
        for measured, unit, digits in (("seconds", 1, 1), ("bytes", 1e6, 0)):
            cells.append(f"{short[measured] / unit:.{digits}f}, {long[measured] / unit:.{digits}f}")
            cells.append(f"{long[measured] / short[measured]:.1f}")
        print_row(cells)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 500_000, sys.argv[2:] or list(FILES))
