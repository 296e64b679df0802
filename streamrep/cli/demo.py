"""`streamrep demo`: watch a stream being learned."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Option

from streamrep.cli.output import console, progress

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

    from streamrep.evaluation.detection import Detection
    from streamrep.experiments.demo import Moment

_NAMES = {"independent": "no transfer", "adaptive": "streamrep", "oracle": "oracle"}
_STYLES = {"independent": "yellow", "adaptive": "bold cyan", "oracle": "green"}
_BARS = "▁▂▃▄▅▆▇█"
_SECONDS = 12  # the live view is slowed to last this long, so that it can be read
_RECENT = 25
_LOG_LINES = 7


def demo(seed: Annotated[int, Option(min=0, help="Draws another stream.")] = 0) -> None:
    """Watch the recommender learn a shop, and the agent a stream that switches. Needs no files."""
    from streamrep.experiments.demo import BASELINES, SCENARIO, play_agent, play_baselines

    out = console()
    _shop(out, seed)
    out.print("A stream", style="bold")
    out.print(
        f"{SCENARIO.tasks} users arrive one after another, for {SCENARIO.rounds} rounds each. Their tastes "
        f"share a few of {SCENARIO.dim} directions: the representation. The agent is not told when the user "
        "changes, nor when the representation does.\n"
    )
    with progress(
        "Running the baselines (a first run also compiles)", len(BASELINES) * SCENARIO.tasks
    ) as advance:
        baselines = play_baselines(seed, advance)
    view = _live if out.is_terminal and not out.is_dumb_terminal else _lines
    with view(out, SCENARIO.tasks) as show:
        end = play_agent(seed, baselines, show)
    out.print(_summary(end), soft_wrap=True)


def _shop(out: "Console", seed: int) -> None:
    from streamrep.adapters.shop import SampleShop
    from streamrep.experiments.shop_demo import PLACES, first_lists, open_shop, trade

    world = SampleShop(seed)
    out.print("A shop", style="bold")
    out.print(
        f"A generated shop has {len(world.items)} items and {len(world.orders):,} past orders. "
        f"Each visitor gets {PLACES} items, and may click or buy. A first run also compiles for a while.\n"
    )
    shop = open_shop(world, seed)
    for heading, lines in first_lists(world, shop).items():
        out.print(f"{heading}:\n" + "".join(f"  {line}\n" for line in lines))
    out.print("Visits   A slate earns   The bestsellers")
    for period in trade(world, shop):
        lift = period.ours / period.bestsellers - 1
        out.print(f"{period.visits:6,}   {period.ours:13.2f}   {period.bestsellers:15.2f}   {lift:+.0%}")
    out.print()


@contextmanager
def _lines(out: "Console", total: int) -> Iterator[Callable[["Moment"], None]]:
    def show(moment: "Moment") -> None:
        lines = list(moment.news)
        if moment.finished % (2 * _RECENT) == 0:
            regrets = ", ".join(
                f"{name} {moment.regret(key, -2 * _RECENT):.1f}" for key, name in _NAMES.items()
            )
            lines.append(f"rank {moment.rank}; regret: {regrets}")
        for line in lines:
            out.print(f"user {moment.finished:3}/{total}  {line}", soft_wrap=True)

    yield show


@contextmanager
def _live(out: "Console", total: int) -> Iterator[Callable[["Moment"], None]]:
    from rich.live import Live

    log: list[str] = []
    start = time.monotonic()
    with Live(console=out, auto_refresh=False) as live:

        def show(moment: "Moment") -> None:
            log.extend(f"user {moment.finished:3}  {line}" for line in moment.news)
            if moment.finished % 5 == 0:
                live.update(_screen(moment, total, log, out.width), refresh=True)
                time.sleep(max(0.0, start + _SECONDS * moment.finished / total - time.monotonic()))

        yield show


def _screen(moment: "Moment", total: int, log: list[str], width: int) -> "RenderableType":
    from rich.console import Group
    from rich.text import Text

    step = math.ceil(total / min(60, max(10, width - 20)))
    starts = range(0, moment.finished, step)
    curves = {key: [moment.regret(key, start, start + step) for start in starts] for key in _NAMES}
    top = max(map(max, curves.values()))
    lines = [Text(f"Regret per user, lower is better: user {moment.finished} of {total}", "bold")]
    for key, curve in curves.items():
        bars = "".join(_BARS[round((len(_BARS) - 1) * value / top)] for value in curve)
        lines.append(Text(f"{_NAMES[key]:12}{moment.regret(key, -_RECENT):6.1f} {bars}", _STYLES[key]))
    trial = moment.trials["adaptive"]
    lines += [
        Text(),
        Text(f"Rank found               {moment.rank} (truth: {moment.true_rank})"),
        Text(f"Task switches            {_caught(trial.task_switches, 'round')}"),
        Text(f"Representation switches  {_caught(trial.representation_switches, 'user')}"),
        Text(),
        *(
            Text(line, "dim" if "truth:" in line else "cyan", no_wrap=True, overflow="ellipsis")
            for line in log[-_LOG_LINES:]
        ),
    ]
    return Group(*lines)


def _caught(detection: "Detection", unit: str) -> str:
    delay = detection.summary()["median_delay"]
    speed = "" if delay is None else f", median {delay:g} {unit}{'' if delay == 1 else 's'}"
    return f"{detection.found} of {detection.true} caught{speed}; {detection.extra} false"


def _summary(end: "Moment") -> str:
    trial = end.trials["adaptive"]
    alone, ours, oracle = map(end.regret, _NAMES)
    found, true = (", ".join(map(str, ranks)) for ranks in (trial.segment_ranks, trial.true_segment_ranks))
    return (
        "\nSummary\n"
        f"  Regret per user: streamrep {ours:.1f}, no transfer {alone:.1f}, oracle {oracle:.1f}.\n"
        f"  That is {ours / alone:.0%} of the regret of learning each user from scratch.\n"
        "  The oracle is told the representations, and where each user begins.\n"
        f"  Rank found: {found} (truth: {true}).\n"
        f"  Task switches: {_caught(trial.task_switches, 'round')}.\n"
        f"  Representation switches: {_caught(trial.representation_switches, 'user')}.\n"
        "\nNext: streamrep serve --demo"
    )
