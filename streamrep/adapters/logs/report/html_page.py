"""A report as one page that needs no other file and runs no script."""

import base64
import os
import tempfile
from datetime import UTC, datetime
from html import escape
from itertools import repeat
from pathlib import Path

from streamrep.adapters.logs.protocols.warm_start import check_target
from streamrep.adapters.logs.report.cells import Section
from streamrep.adapters.logs.report.explanations import main_figure, meanings, method
from streamrep.adapters.logs.report.findings import Findings
from streamrep.adapters.logs.report.plots import panels
from streamrep.adapters.logs.report.text_tables import heading, sections
from streamrep.core.text import printable
from streamrep.evaluation.plots import new_figure, save_figure
from streamrep.storage.files import write_atomically

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1b1f24; background: #fff; margin: 0 auto;
  max-width: 62rem; padding: 2rem 1.25rem 4rem; overflow-wrap: anywhere }
h1 { font-size: 1.1rem; margin: 0 }
h2 { font-size: 1.2rem; margin: 2.5rem 0 .75rem; border-bottom: 1px solid #d8dde3 }
h3 { font-size: 1rem; margin: 2rem 0 .25rem }
a { color: #0072b2 }
p, li { max-width: 48rem }
p, ul { margin: .5rem 0 }
ul { padding-left: 1.25rem }
.verdict { font-size: 1.35rem; line-height: 1.35; font-weight: 600; margin: 1rem 0 }
.quiet { color: #59636e; font-size: .9rem; margin: .25rem 0 }
.doubt { color: #8a4500 }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)); gap: 1rem }
.plots img { width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem 0 .3rem 1.5rem; text-align: right; vertical-align: top;
  border-bottom: 1px solid #e6e9ed }
tr > :first-child, .words td, .words th { text-align: left }
tr > :first-child { padding-left: 0 }
tbody th { font-weight: normal }
@media (min-width: 46.01rem) { .words tbody th { min-width: 10.5rem } }
/* On a phone, each row of a wide table is a block whose cells carry their columns' names. */
@media (max-width: 46rem) {
  .verdict { font-size: 1.15rem }
  table { width: 100% }
  th, td { padding-left: .6rem; font-size: .9rem }
  td, thead th { overflow-wrap: normal }
  .wide thead, .wide td:empty { display: none }
  .wide tr { display: flex; flex-wrap: wrap; gap: 0 1.1rem; padding: .4rem 0;
    border-bottom: 1px solid #e6e9ed }
  .wide th, .wide td { padding: 0; border: 0; text-align: left; overflow-wrap: anywhere }
  .wide th { flex: 0 0 100%; font-weight: 600 }
  .wide td[data-label]::before { content: attr(data-label); display: block; color: #59636e;
    font-size: .75rem }
}
"""
#: A table of numbers with more characters in a row than this does not fit a phone.
_NARROW = 40


def write_page(report: Findings, path: str | os.PathLike[str]) -> None:
    check_target(Path(path), (), "the report")
    count = len(report.warnings)
    doubts = f'<p><a href="#doubts">Read the {count} doubt{"s" * (count > 1)} below.</a></p>' * bool(count)
    read = [[f"{role.capitalize()} column", ", ".join(names)] for role, names in report.columns.items()]
    read += [[f"Left out: {reason}", f"{rows:,}"] for reason, rows in report.skipped.items()]
    title = _text(f"Replay of {report.source}")
    parts = {
        "Plots": _plots(report),
        "Figures": "".join(map(_section, sections(report))),
        "How the log was read": _table([], [["Format", report.format], *read], True) + _list(report.notes),
        "Doubts": f'<div class="doubt" id="doubts">{_list(report.warnings)}</div>'
        f"<p>{'No check on this log raised a doubt. ' * (not count)}Each interval is 95% by itself, with no "
        "correction for making several.</p>",
    }
    page = f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{title}</h1>
<p class="quiet">{_text(heading(report))}.
Made by <code>streamrep replay</code> on {datetime.now(UTC):%Y-%m-%d}.</p>
<p class="verdict">{_text(report.verdict)}</p>
{doubts}
<p>{_text(method(report))} {_text(main_figure(report))}</p>
{_list(meanings(report))}
<p><strong>What this cannot prove.</strong> {_text(report.limits)}</p>
{"".join(f'<p class="quiet">{_text(line)}</p>' for line in report.files)}
{"".join(f"<h2>{name}</h2>{part}" for name, part in parts.items() if part)}
</body>
</html>
"""
    write_atomically(path, page.encode())


def _text(text: str) -> str:
    return escape(printable(text))


def _list(lines: list[str]) -> str:
    return f"<ul>{''.join(f'<li>{_text(line)}</li>' for line in lines)}</ul>" if lines else ""


def _table(header: list[str], rows: list[list[str]], words: bool) -> str:
    width = sum(max(map(len, column)) for column in zip(*rows, *filter(None, [header]), strict=True))
    style = " ".join(["words"] * words + ["wide"] * (width > _NARROW))
    head = "".join(f'<th scope="col">{_text(name)}</th>' for name in header)
    labels = [f' data-label="{_text(name)}"' for name in header[1:]] or repeat("")
    body = "\n".join(
        f'<tr><th scope="row">{_text(name)}</th>'
        + "".join(f"<td{label}>{_text(cell)}</td>" for cell, label in zip(cells, labels, strict=False))
        + "</tr>"
        for name, *cells in rows
    )
    return f'<table class="{style}">{head and f"<thead><tr>{head}</tr></thead>"}<tbody>{body}</tbody></table>'


def _section(section: Section) -> str:
    below = {"quiet": section.caption, "quiet doubt": section.doubt}
    return (
        f"<h3>{_text(section.title)}</h3>\n"
        + f"<p>{_text(section.lead)}</p>\n" * bool(section.lead)
        + _table(section.header, section.rows, section.words)
        + "".join(f'<p class="{style}">{_text(line)}</p>\n' for style, line in below.items() if line)
    )


def _plots(report: Findings) -> str:
    """None of them holds a user's text, which the browser draws better in a table."""
    images = []
    with tempfile.TemporaryDirectory(prefix="streamrep-") as folder:
        for draw in panels(report):
            figure, (ax,) = new_figure(size=(4.8, 3.4))
            draw(ax)
            save_figure(figure, path := Path(folder, "plot.svg"))
            data = base64.b64encode(path.read_bytes()).decode()
            images.append(f'<img alt="{_text(ax.get_title())}" src="data:image/svg+xml;base64,{data}">')
    return f'<div class="plots">{"".join(images)}</div>' * bool(images)
