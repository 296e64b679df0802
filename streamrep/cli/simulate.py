"""`streamrep simulate`: compare policies on a synthetic stream."""

import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from streamrep.cli.output import console, print_json, progress
from streamrep.cli.policy_options import (
    SetOption,
    SweepOption,
    assignments,
    command_line,
    parse_settings,
    parse_sweep,
)
from streamrep.core.text import printable

if TYPE_CHECKING:
    from rich.table import Table

_SCENARIOS = (
    "cold-start, cold-start-interleaved, wide, few-users, switching, switching-short, adversarial, "
    "adversarial-authors, benign-authors, unstructured, recurring or mixed; or your own, as module:Name."
)
_POLICIES = (
    "Repeat it to compare several; by default adaptive, independent and oracle. The others are oracle-union, "
    "random, linucb, lints, linucb-pooled, lints-pooled and the papers' algorithms, such as orlt and baron. "
    "Your own is module:Name or file.py:Name."
)
_SCENARIO = "scenario."
_DETECTIONS = {
    "representation_switches": ("representation", "tasks"),
    "task_switches": ("task", "rounds"),
    "large_task_switches": ("task, drop of 3σ+", "rounds"),
}


def simulate(
    scenario: Annotated[str, Argument(metavar="SCENARIO", help=_SCENARIOS)],
    policy: Annotated[list[str] | None, Option(metavar="NAME", help=_POLICIES)] = None,
    seeds: Annotated[int, Option(min=1, max=10_000, help="How many seeds to run.")] = 3,
    seed: Annotated[int, Option(min=0, help="The first seed.")] = 0,
    dim: Annotated[int | None, Option(help="Features of an action.")] = None,
    rank: Annotated[int | None, Option(help="Rank of each representation; if it grows, the last.")] = None,
    tasks: Annotated[int | None, Option(help="Tasks in the whole stream.")] = None,
    rounds: Annotated[int | None, Option(help="Rounds of each task.")] = None,
    candidates: Annotated[int | None, Option(help="Fresh candidates each round.")] = None,
    noise: Annotated[float | None, Option(help="Standard deviation of reward noise.")] = None,
    outliers: Annotated[float | None, Option(help="Share of tasks outside the subspace, 0 to 1.")] = None,
    announce: Annotated[
        bool | None, Option("--announce/--no-announce", help="Tell policies where each task ends.")
    ] = None,
    jobs: Annotated[int, Option(min=1, max=256, help="Processes to run at once.")] = 1,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster instead; 'local' starts one.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of tables.")] = False,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw regret, subspace error and rank over time.")
    ] = None,
    settings: SetOption = None,
    sweep: SweepOption = None,
    csv: Annotated[
        Path | None, Option(metavar="FILE", help="Write each run's figures, and the command that repeats it.")
    ] = None,
) -> None:
    """Compare policies on a synthetic stream whose truth is known.

    Options that are left out keep the scenario's own values. --set scenario.KEY=VALUE changes any other.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small, and jobs share the cores
    from streamrep.experiments import sweep as sweeping
    from streamrep.experiments.candidate_policies import policies_of, vary
    from streamrep.experiments.comparison import Comparison
    from streamrep.experiments.simulation import DEFAULT_POLICIES, resized

    sizes: dict[str, Any] = {
        "dim": dim,
        "rank": rank,
        "tasks": tasks,
        "rounds": rounds,
        "candidates": candidates,
    }
    sizes |= {"noise": noise, "outliers": outliers, "announce": announce}
    changes = parse_settings(settings)
    others = {key: changes.pop(key) for key in list(changes) if key.startswith(_SCENARIO)}
    shape = resized(scenario, **sizes | {key.removeprefix(_SCENARIO): value for key, value in others.items()})
    compared = vary(policies_of(policy or DEFAULT_POLICIES), shape.stream(0), changes, parse_sweep(sweep))
    if plot is not None:
        from streamrep.evaluation.plots import check_figure_path

        check_figure_path(plot)
    if csv is not None:
        from streamrep.tables.writer import check_csv_path, write_csv

        check_csv_path(csv)
    chosen = range(seed, seed + seeds)
    with progress(printable(f"Simulating {scenario}"), len(compared) * seeds * shape.tasks) as advance:
        if ray is None:
            results = sweeping.sweep(shape, compared, chosen, jobs, advance)
        else:
            from streamrep.experiments.ray_sweep import sweep_on_ray

            results = sweep_on_ray(shape, compared, chosen, ray, advance)
    found, figures = Comparison(scenario, shape, compared, results), sweeping.report(scenario, shape, results)
    if csv is not None:
        commands = [
            command_line("simulate", scenario, **sizes, policy=each.name, set=own, seed=number, seeds=1)
            for each in compared
            for own in [assignments({**others, **each.changes})]
            for number in chosen
        ]
        write_csv(csv, [row | {"command": line} for row, line in zip(found.runs, commands, strict=True)])
    if as_json:
        print_json(figures)
    else:
        _print_tables(figures, found.title)
    if plot is not None:
        found.plot(plot)


def _print_tables(figures: dict[str, Any], title: str) -> None:
    out = console()
    regrets = _table(["Policy"], ["Regret per task", "Second half", "Subspace error"])
    ranks = _table(["Policy", "Rank at each segment's end", "Seeds"], [])
    alarms = _table(["Policy", "Switches"], ["Found", "Median delay", "Longest", "Extra"])
    for label, result in figures["policies"].items():
        name = printable(label)
        error = "" if result["standard_error"] is None else f" ± {result['standard_error']:,.2f}"
        found = Counter(tuple(run["segment_ranks"]) for run in result["runs"])
        learns = any(map(any, found))
        missed = f"{result['subspace_error']:.3f}" if learns else "-"
        regrets.add_row(
            name, f"{result['regret']:,.2f}{error}", f"{result['second_half_regret']:,.2f}", missed
        )
        if learns and not ranks.row_count:
            ranks.add_row("(truth)", " ".join(map(str, result["runs"][0]["true_segment_ranks"])), "")
        for pattern, count in found.most_common() if learns else []:
            ranks.add_row(name, " ".join(map(str, pattern)), f"{count} of {len(result['runs'])}")
        for row in _alarm_rows(name, result):
            alarms.add_row(name, *row)
    out.print(printable(title), soft_wrap=True)
    for table in (regrets, ranks, alarms):
        if table.row_count:
            out.print()
            out.print(table)
    if len(figures["seeds"]) > 1:
        out.print("\n± is the standard error over seeds. Counts are totals over seeds.")


def _alarm_rows(name: str, result: dict[str, Any]) -> list[list[str]]:
    """Nothing for a baseline that raised no alarm."""
    rows = []
    for key, (label, unit) in _DETECTIONS.items():
        seen = result[key]
        if not (seen["found"] or seen["extra"] or name == "adaptive"):
            continue
        if key == "large_task_switches" and not seen["true"]:
            continue
        delays = [f"{seen['median_delay']:g} {unit}", f"{seen['max_delay']:,}"] if seen["found"] else "--"
        rows.append([label, f"{seen['found']:,}/{seen['true']:,}", *delays, f"{seen['extra']:,}"])
    return rows


def _table(words: list[str], numbers: list[str]) -> "Table":
    from rich.table import Column, Table

    columns = [
        Column(name, justify="left" if name in words else "right", overflow="fold")
        for name in words + numbers
    ]
    return Table(*columns, box=None, pad_edge=False)
