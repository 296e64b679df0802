"""Every experiment by name: run one, and write its plot and its numbers."""

import json
import os
from pathlib import Path
from typing import Any

import streamrep
from streamrep.adapters.synthetic import Scenario
from streamrep.core.errors import InputError
from streamrep.core.inputs import is_integer
from streamrep.experiments.candidate_policies import Changes, Sources, Sweep, policies_of
from streamrep.experiments.papers import baron_experiments, orlt_experiments
from streamrep.experiments.papers.baron_table_2 import table_2
from streamrep.experiments.papers.card_sorting import figure_3b
from streamrep.experiments.papers.outcome import curve_rows
from streamrep.experiments.papers.policy_comparison import Contest
from streamrep.experiments.parallel import Advance
from streamrep.experiments.simulation import resized
from streamrep.storage.files import write_atomically

TITLES = {
    "orlt-3a": "ORLT figure 3a: six representations in turn",
    "orlt-3b": "ORLT figure 3b: card sorting",
    "orlt-4": "ORLT figure 4: one representation, against E²TC",
    "orlt-5a": "ORLT figure 5a: hidden switches, one representation",
    "orlt-5b": "ORLT figure 5b: hidden switches, two representations",
    "baron-1": "BARON figures 1a-c: adversarial, as its authors ran it",
    "baron-1-text": "BARON figures 1a-c: adversarial, as its text has it",
    "baron-2": "BARON figure 2: benign, as its authors ran it",
    "baron-table-2": "BARON Table 2: a sequence that breaks Assumption 4",
}
_PANELS = dict.fromkeys(("baron-1a", "baron-1b", "baron-1c"), "baron-1")
_CONTESTS: dict[str, Contest] = {
    "orlt-3a": orlt_experiments.FIGURE_3A,
    "orlt-4": orlt_experiments.FIGURE_4,
    "orlt-5a": orlt_experiments.FIGURE_5A,
    "orlt-5b": orlt_experiments.FIGURE_5B,
    "baron-1": baron_experiments.FIGURE_1,
    "baron-1-text": baron_experiments.FIGURE_1_TEXT,
    "baron-2": baron_experiments.FIGURE_2,
}


def lookup(name: str) -> str:
    """The experiment that `name` stands for; a panel stands for its figure."""
    found = _PANELS.get(name.lower(), name.lower())
    if found not in TITLES:
        raise InputError(f"there is no experiment {name!r}; choose from {', '.join(TITLES)}")
    return found


def reproduce(
    name: str,
    policies: Sources = (),
    *,
    settings: Changes | None = None,
    sweep: Sweep | None = None,
    announce: bool = False,
    scenario: str | Scenario | None = None,
    tasks: int | None = None,
    quick: bool = False,
    seeds: int | None = None,
    default_seeds: int | None = None,
    jobs: int = 1,
    out: str | os.PathLike[str] = "results",
    csv: str | os.PathLike[str] | None = None,
    columns: dict[str, Any] | None = None,
    progress: Advance = lambda _: None,
) -> dict[str, Any]:
    """Regenerate a figure of the papers, with your `policies` beside theirs.

    It writes NAME.png, NAME.csv and NAME.json in the folder `out`, and returns what the last one holds.
    `policies`, `settings` and `sweep` are as in `compare`, and the rest are `streamrep reproduce`'s options.

    Args:
        announce: Tell the added policies where each task ends, even if the figure hides that.
        csv: A file for a table with a row for each run. `columns` are added to each of its rows.
        progress: It is told what share of the work was just done.
    """
    from streamrep.evaluation.plots import check_figure_path, save_figure
    from streamrep.experiments.papers.plots import draw
    from streamrep.tables.writer import check_csv_path, write_csv

    name, compared = lookup(name), policies_of(policies)
    for count, least in ((seeds, 1), (default_seeds, 0)):
        if count is not None and not (is_integer(count) and count >= least):
            raise InputError(f"a number of seeds must be a whole number from {least}, not {count!r}")
    if contest := _CONTESTS.get(name):
        contest = contest.on(contest.scenario if scenario is None else resized(scenario), tasks)
        contest = contest.joined(compared, settings or {}, sweep or {}, announce)
    elif compared or settings or sweep or scenario or tasks:
        raise InputError(f"{name} plays no bandit scenario, so it takes no policy, setting or scenario")
    stem = Path(out, f"{name}-quick" if quick else name)
    files = {kind: stem.with_suffix(f".{kind}") for kind in ("png", "csv", "json")}
    try:
        stem.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {stem.parent}: {error.strerror}") from None
    check_figure_path(files["png"])
    if csv is not None:
        check_csv_path(csv)
        if Path(csv).resolve() in [path.resolve() for path in files.values()]:
            raise InputError(f"{csv} is one of the figure's own files; give the table of runs another name")
        files["runs"] = Path(csv)

    if contest:
        seeds = seeds or (2 if quick else contest.seeds)
        usual = min(seeds, 1 if quick else 2)
        outcome = contest(quick, seeds, usual if default_seeds is None else default_seeds, jobs, progress)
    else:
        outcome = figure_3b(seeds or (20 if quick else 200)) if name == "orlt-3b" else table_2()
    report = {
        "experiment": name,
        "title": TITLES[name],
        "setup": outcome.setup,
        "quick": quick,
        "measure": outcome.measure,
        "results": outcome.rows,
        "notes": list(outcome.notes),
        "files": {kind: str(path) for kind, path in files.items()},
        "version": streamrep.__version__,
    }
    write_atomically(files["json"], json.dumps(report, indent=2).encode() + b"\n")
    write_csv(files["csv"], curve_rows(outcome))
    if csv is not None:
        write_csv(csv, [{"experiment": name} | row | (columns or {}) for row in outcome.runs])
    save_figure(draw(outcome, TITLES[name]), files["png"])
    return report
