"""`runs list`, `show`, `sql` and `tag`, as real processes."""

import csv
import io
import subprocess
import sys

import pytest

from runreg.registry import Episode, Trace
from runreg.registry.db.views import runs as runs_view

HOSTILE = "[bold red]x[/] \x1b[2J\x9b31m\x07"


@pytest.fixture
def recorded(sqlite_place):
    call = {"id": "1", "name": "lookup", "arguments": '{"q": "tv"}'}
    messages = [
        {"role": "user", "content": "=1+1"},
        {"role": "assistant", "reasoning": "Look it up.", "tool_calls": [call]},
        {"role": "tool", "content": HOSTILE, "tool_call_id": "1"},
        {"role": "assistant", "content": "-5"},
    ]
    with sqlite_place.open() as registry:
        registry.start_run("other", model="m").finish()
        with registry.start_run("agent", model=HOSTILE, env="web", tags=["ci"]) as run:
            saved = run.record(Trace(messages=messages, rewards={"correct": 1.0}), task="agent/tv")
            run.record(Episode(task="broken", error=HOSTILE))
    return saved


def assert_inert(text):
    assert "[bold red]x[/] \\x1b[2J" in text
    assert not set(text) & set("\x1b\x9b\x07")


def test_list_shows_both_means_with_their_counts(sqlite_place, recorded):
    header, row = sqlite_place.runs("list", "--experiment", "agent", "--tag", "ci", "--since", "1h").out.splitlines()
    assert header.split()[:5] == ["RUN", "EXPERIMENT", "MODEL", "ENV", "STATUS"]
    assert row.startswith(recorded.run.id)
    assert "1.000 (1)     0.500" in row
    assert_inert(row)
    (listed,) = sqlite_place.runs(
        "--root", sqlite_place.root, "list", "--limit", 1, "--json", env={"RUNS_ROOT": "x"}
    ).json
    assert listed.keys() == {*runs_view.c.keys(), "tags", "truncation_rate", "truncation_known", "rescores"}
    assert listed["model"] == HOSTILE


def test_show_takes_a_run_an_episode_or_a_trace(sqlite_place, recorded):
    (row,) = sqlite_place.runs("sql", "select * from runs where experiment = 'agent'", "--json").json
    assert sqlite_place.runs("show", "latest", "--json").json.items() >= row.items()
    assert_inert(sqlite_place.runs("show", recorded.run.id[-6:]).out)
    assert Episode.from_json(sqlite_place.runs("show", recorded.id, "--json").out) == recorded
    for name in (recorded.id, recorded.traces[0].id):
        transcript = sqlite_place.runs("show", name).out
        order = [
            transcript.index(text)
            for text in ("agent/tv", "=1+1", "Look it up.", 'lookup({"q": "tv"})', "[3] assistant")
        ]
        assert order == sorted(order)
        assert_inert(transcript)
    assert "No run, episode or trace matches 'nothing'" in sqlite_place.runs("show", "nothing", code=2).err


def test_sql_prints_a_table_json_or_csv_without_formulas(sqlite_place, recorded):
    query = "select position, content, -1.5 as n from messages order by 1"
    assert_inert(sqlite_place.runs("sql", query).out)
    assert [row["content"] for row in sqlite_place.runs("sql", query, "--json").json] == ["=1+1", None, HOSTILE, "-5"]
    rows = list(csv.reader(io.StringIO(sqlite_place.runs("sql", query, "--csv").out)))
    assert [rows[0], rows[1], rows[2], rows[4]] == [
        ["position", "content", "n"],
        ["0", "'=1+1", "-1.5"],
        ["1", "", "-1.5"],
        ["3", "-5", "-1.5"],
    ]
    assert "superseded_by" in sqlite_place.runs("sql", "--schema").out
    assert "read-only" in sqlite_place.runs("sql", "delete from runs", code=2).err


def test_tag_sets_and_removes(sqlite_place, recorded):
    assert sqlite_place.runs("tag", "latest", "pr=12", "best", "--remove", "ci", "--json").json == {
        "pr": "12",
        "best": None,
    }
    assert [run["id"] for run in sqlite_place.runs("list", "--tag", "pr=12", "--json").json] == [recorded.run.id]


def test_an_empty_store_explains_itself_and_stays_absent(sqlite_place):
    assert "runs demo" in sqlite_place.runs("list").err
    assert (
        sqlite_place.runs("list", "--json").json == sqlite_place.runs("sql", "select * from runs", "--json").json == []
    )
    assert sqlite_place.runs("--version").out.startswith("runreg 0.")
    assert not sqlite_place.root.exists()


def test_a_traceback_is_shown_only_with_debug(sqlite_place):
    assert "Traceback" in sqlite_place.start("show", "nothing", "--debug").communicate()[1]


def test_listing_imports_nothing_heavy(sqlite_place, recorded):
    command = [sys.executable, "-X", "importtime", "-m", "runreg.cli", "list"]
    report = subprocess.run(command, env=sqlite_place.variables, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in report.splitlines()}
    assert "sqlalchemy" in imported
    assert not imported & {"openai", "alembic", "psycopg", "aiohttp", "jinja2", "filelock", "genai_prices"}
    assert not imported & {"fastapi", "starlette", "uvicorn"}
    assert "runreg.registry.records" not in report


def test_a_missing_argument_is_named(sqlite_place):
    assert "missing argument 'path'" in sqlite_place.runs("backup", code=2).err.lower()
