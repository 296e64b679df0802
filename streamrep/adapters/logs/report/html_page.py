"""A report as one page that needs no other file and runs no script."""

import base64
import os
import tempfile
from collections.abc import Iterable
from html import escape
from pathlib import Path

from streamrep.adapters.logs.protocols.warm_start import check_target
from streamrep.adapters.logs.report.findings import Findings
from streamrep.adapters.logs.report.plots import panels
from streamrep.adapters.logs.report.text_tables import Section, heading, sections
from streamrep.core.text import printable
from streamrep.evaluation.plots import new_figure, save_figure
from streamrep.storage.files import write_atomically

_METHODS = {
    "likes": "Some likes were hidden, and each policy learned from the rest. It then ranked every item that "
    "the user had not had. nDCG is 1 if the hidden likes fill the top of the list, and 0 if none is in it. "
    "An item that a user never saw counts as a miss, which favours well-known items and whatever system "
    "was running at the time.",
    "ratings": "Each policy started from nothing, and showed each user some of the items that the user "
    "rated, one at a time. It learned only the ratings of those, so its figure includes the cost of "
    "learning.",
    "bandit": "Each policy started from nothing, and was scored on each row before it learned that row's "
    "reward. A row counts where the policy would have shown the same item, weighted by how unlikely the "
    "logging policy was to show it.",
}
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1b1f24; background: #fff; margin: 0 auto;
  max-width: 62rem; padding: 2rem 1.25rem 4rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; line-height: 1.3; margin: 0 0 .5rem }
h2 { font-size: 1.2rem; margin: 2.5rem 0 .75rem; border-bottom: 1px solid #d8dde3 }
h3 { font-size: 1rem; margin: 1.5rem 0 .25rem }
a { color: #0072b2 }
.quiet { color: #59636e; font-size: .9rem; margin: .25rem 0 }
.doubt { color: #8a4500 }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)); gap: 1rem }
.plots img { width: 100% }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem 0 .3rem 1.75rem; text-align: right; white-space: nowrap;
  border-bottom: 1px solid #e6e9ed }
tr > :first-child, .words td { text-align: left }
tr > :first-child { padding-left: 0 }
tbody th { font-weight: normal }
.words td { white-space: normal }
"""


def write_page(report: Findings, path: str | os.PathLike[str]) -> None:
    check_target(Path(path), (), "the report")
    count = len(report.warnings)
    doubts = f' <a href="#doubts">{count} doubt{"s" * (count > 1)}</a> below.' if count else ""
    read = [[f"{role.capitalize()} column", ", ".join(names)] for role, names in report.columns.items()]
    read += [[f"Left out: {reason}", f"{rows:,}"] for reason, rows in report.skipped.items()]
    page = f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{_text(heading(report))}</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{_text(report.verdict)}</h1>
<p class="quiet">{_text(heading(report))}. Made by <code>streamrep replay</code>.{doubts}</p>
<h2>Plots</h2>
<div class="plots">{_plots(report)}</div>
<h2>Figures</h2>
{"".join(map(_section, sections(report)))}
<h2>How the log was read</h2>
<p>{_METHODS[report.kind]}</p>
<table class="words">{_rows([["Format", report.format], *read])}</table>
{_list(report.notes)}
<h2 id="doubts">Doubts</h2>
<div class="doubt">{_list(report.warnings)}</div>
<p>{"" if count else "No check on this log raised a doubt. "}Each interval is 95% by itself, with no
correction for making several. A replay is evidence for running a live test, and does not replace one.</p>
</body>
</html>
"""
    write_atomically(path, page.encode())


def _text(text: str) -> str:
    return escape(printable(text))


def _list(lines: list[str]) -> str:
    return f"<ul>{''.join(f'<li>{_text(line)}</li>' for line in lines)}</ul>" if lines else ""


def _rows(rows: Iterable[list[str]]) -> str:
    return "\n".join(
        f'<tr><th scope="row">{_text(name)}</th>{"".join(f"<td>{_text(cell)}</td>" for cell in cells)}</tr>'
        for name, *cells in rows
    )


def _section(section: Section) -> str:
    header = "".join(f'<th scope="col">{_text(name)}</th>' for name in section.header)
    below = {"quiet": section.caption, "quiet doubt": section.doubt}
    return (
        f'<h3>{_text(section.title)}</h3>\n<div class="wide"><table><thead><tr>{header}</tr></thead>\n'
        f"<tbody>{_rows(section.rows)}</tbody></table></div>\n"
        + "".join(f'<p class="{style}">{_text(line)}</p>\n' for style, line in below.items() if line)
    )


def _plots(report: Findings) -> str:
    images = []
    with tempfile.TemporaryDirectory(prefix="streamrep-") as folder:
        for draw in panels(report):
            figure, (ax,) = new_figure(size=(5.4, 3.3))
            draw(ax)
            save_figure(figure, path := Path(folder, "plot.svg"))
            data = base64.b64encode(path.read_bytes()).decode()
            images.append(f'<img alt="{_text(ax.get_title())}" src="data:image/svg+xml;base64,{data}">')
    return "\n".join(images)
