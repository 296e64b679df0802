"""`streamrep inspect`, and `--column` on each command that reads a table."""

import json
import logging
from pathlib import Path

import pytest
from typer.testing import CliRunner

from streamrep import InputError
from streamrep.cli import app, table_options
from streamrep.serving.bootstrap import Sources, open_folder

EXPORTS = Path(__file__).parents[2] / "examples" / "exports"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), env={"COLUMNS": "300"})


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("goods.csv").write_text("ref,price,[red]note\x1b\na,1,\x1b[2Jx\nb,2,y\n")
    Path("people.csv").write_text("id,user_id,email\n1,u,u@example.com\n")
    Path("log.csv").write_text("user_id,thing\nu,a\nu,b\nv,a\nv,z\n")
    return "goods.csv", "people.csv", "log.csv"


def test_a_shops_files_are_told_apart_and_accounted_for():
    result = run("inspect", *sorted((EXPORTS / "shopify").iterdir()))
    assert result.exit_code == 0
    words = " ".join(result.stdout.split())
    for part in [
        "products.csv: 13 items.",
        "Tags attribute tags Tea, Gift",
        "Left out: hidden items and drafts (1)",
        "Columns left out (phone numbers): 'Phone'",
        "37 rows, 12 users, 13 items, from 2025-03-14 00:00:00 UTC to 2025-03-25 15:00:00 UTC.",
        "Left out: cancelled or refunded lines (24)",
        "products.csv has 12 of the 12 items",
        "customers.csv has 12 of the 12 users",
    ]:
        assert part in words
    assert not any(text in words for text in ("@example", "Example Street", "555"))


def test_a_file_that_fails_spares_the_others_and_its_advice_works(files):
    result = run("inspect", "--items", files[0], files[1], "--history", files[2])
    assert (result.exit_code, "people.csv: 1 user." in result.stdout) == (1, True)
    assert "--column item=NAME" in result.stderr
    assert "--column items.id=NAME" in result.stderr
    named = "--column", "item=thing", "--column", "items.id=ref"
    shown = run("inspect", *files, *named).stdout
    assert ("\x1b" not in shown, "[red]note" in shown) == (True, True)
    items, users = json.loads(run("inspect", *files, *named, "--json").stdout)["matches"]
    assert (items["found"], items["of"], items["rows"], items["missing"]) == (2, 3, 0.75, ["z"])
    assert (users["found"], users["of"], users["missing"]) == (1, 2, [])


def test_a_catalogue_that_names_sellers_is_no_history(tmp_path):
    (path := tmp_path / "a.csv").write_text("product_id,user_id,price\nlamp,s1,20\ndesk,s1,90\n")
    assert "a.csv: 2 items." in run("inspect", path).stdout


def test_serve_and_replay_name_columns_alike_and_print_the_short_form(files, caplog):
    named = ["item=thing", "items.id=ref", "keep=email"]
    sources = Sources(
        *map(Path, (files[0], files[2], files[1])), reading=table_options.options(named, None, None)
    )
    with caplog.at_level(logging.INFO), open_folder(Path("shop"), sources, {}) as journal:
        assert journal.export_user("u")["attributes"] == {"email": "u@example.com"}
    short = "Columns: user='user_id', item='thing'."
    assert short in caplog.text
    assert "goods.csv has 2 of the 3 items of log.csv" in caplog.text
    options = [f"--column={pair}" for pair in named[:2]]
    result = run("replay", files[2], "--items", files[0], *options, "--skip-bad-rows", "--policy", "random")
    assert short in result.stdout
    with pytest.raises(InputError, match="--column keep=NAME names 'mail', which is no column"):
        open_folder(
            Path("other"),
            sources._replace(reading=table_options.options([*named, "keep=mail"], None, None)),
            {},
        )
    with pytest.raises(InputError, match="--column takes ROLE=NAME"):
        table_options.parse_columns(["thing"])
