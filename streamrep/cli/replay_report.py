"""A replay's report in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamrep.adapters.logs.report.report import Report
from streamrep.adapters.logs.report.text_tables import Section, heading, sections
from streamrep.core.text import printable

_DIRECTIONS = 5
_EVENTS = 5


def show(report: Report, out: Console) -> None:
    out.print(Text(heading(report), "bold"))
    for line in report.files:
        out.print(Text(printable(line), "dim"))
    for reason, count in report.skipped.items():
        out.print(Text(f"Left out: {reason} ({count:,})", "yellow"))
    for section in sections(report):
        _table(section, out)
    _learned(report, out)
    out.print()
    for note in report.notes:
        out.print(printable(f"Note: {note}"))
    for warning in report.warnings:
        out.print(Text(printable(f"Warning: {warning}"), "yellow"))
    out.print(Text(report.verdict, "bold"))


def _learned(report: Report, out: Console) -> None:
    if report.rank is None:
        return
    out.print(Text(f"\nRank found: {report.rank}, by {report.learner}", "bold"))
    directions = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
    directions.add_column()
    directions.add_column(overflow="fold")
    for number, leading in enumerate(report.directions[:_DIRECTIONS], 1):
        parts = [f"{printable(entry['feature'][:60])} ({entry['loading']:+.2f})" for entry in leading[:5]]
        directions.add_row(f"{number}.", ", ".join(parts))
    if report.directions:
        out.print(directions)
    found = [f"{kind.replace('_', ' ')} ({count:,})" for kind, count in report.switches.items() if count]
    out.print(Text.assemble(("Switches: ", "bold"), ", ".join(found) or "none"))
    for event in [event for event in report.events if event["kind"].startswith("representation")][:_EVENTS]:
        out.print(f"  after {event['step']:,} rewards: {event['kind'].replace('_', ' ')}")


def _table(section: Section, out: Console) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, name in enumerate(section.header):
        table.add_column(name, justify="right" if place else "left", overflow="fold", no_wrap=not place)
    for row in section.rows:
        table.add_row(*row)
    out.print(Text(f"\n{section.title}", "bold"), table, sep="\n")
    for line, style in ((section.caption, "dim"), (section.doubt, "yellow")):
        if line:
            out.print(Text(line, style))
