"""A replay's report in the terminal."""

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from streamrep.adapters.logs.report.cells import Section
from streamrep.adapters.logs.report.explanations import main_figure, meanings, method
from streamrep.adapters.logs.report.report import Report
from streamrep.adapters.logs.report.text_tables import heading, sections
from streamrep.core.text import printable

_EVENTS = 5


def show(report: Report, out: Console) -> None:
    out.print(Text(heading(report), "bold"))
    for line in report.files:
        out.print(Text(printable(line), "dim"))
    for reason, count in report.skipped.items():
        out.print(Text(f"Left out: {reason} ({count:,})", "yellow"))
    out.print(f"\n{method(report)} {main_figure(report)}")
    for line in meanings(report):
        out.print(f"  {line}")
    for section in sections(report):
        _table(section, out)
    _switches(report, out)
    out.print()
    for note in report.notes:
        out.print(printable(f"Note: {note}"))
    for warning in report.warnings:
        out.print(Text(printable(f"Warning: {warning}"), "yellow"))
    out.print(Text(f"\n{report.limits}", "dim"))
    out.print(Text(report.verdict, "bold"))


def _switches(report: Report, out: Console) -> None:
    if not (found := [f"{kind.replace('_', ' ')} ({n:,})" for kind, n in report.switches.items() if n]):
        return
    out.print(Text.assemble((f"\nSwitches found by {report.learner}: ", "bold"), ", ".join(found)))
    for event in [event for event in report.events if event["kind"].startswith("representation")][:_EVENTS]:
        out.print(f"  after {event['step']:,} rewards: {event['kind'].replace('_', ' ')}")


def _table(section: Section, out: Console) -> None:
    table = Table(
        box=box.SIMPLE_HEAD,
        show_header=bool(section.header),
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for place, name in enumerate(section.header or [""] * len(section.rows[0])):
        side: JustifyMethod = "right" if place and not section.words else "left"
        table.add_column(name, justify=side, overflow="fold", no_wrap=not place)
    for row in section.rows:
        table.add_row(*map(printable, row))
    out.print(Text(f"\n{section.title}", "bold"))
    if section.lead:
        out.print(Text(section.lead, "dim"))
    out.print(table)
    for line, style in ((section.caption, "dim"), (section.doubt, "yellow")):
        if line:
            out.print(Text(line, style))
