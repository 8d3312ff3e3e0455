"""The contract of reading. Every test runs on SQLite and on Postgres."""

import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from runreg.registry import Episode, InputError, NotFoundError, Trace

from support.stores import GREETING, scored

PROMISED = {
    "runs": """id experiment model provider env_id kind status dir started_at finished_at episodes errors mean_reward
        mean_reward_all input_tokens output_tokens cost parent_run_id braintrust_id braintrust_url""",
    "episodes": """id run_id env_id task_id task_hash model rollout group_id status error reward started_at
        finished_at dir""",
    "episode_history": "id run_id env_id task_id task_hash model rollout status reward dir superseded_by",
    "traces": """id episode_id run_id env_id task_id agent model trainable reward finish_reason is_truncated turns
        input_tokens output_tokens cost""",
    "calls": "trace_id position model finish_reason input_tokens output_tokens seconds error",
    "scores": "episode_id trace_id name kind value weight",
    "messages": "trace_id position parent role content reasoning tool_calls",
    "tags": "run_id name value",
    "artifacts": "episode_id name sha256 bytes media_type",
}


@pytest.fixture
def run(registry):
    call = {"finish_reason": "length", "usage": {"input_tokens": 9, "output_tokens": 1}, "seconds": 0.5}
    reply = {"role": "assistant", "reasoning": "Hm.", "tool_calls": [{"id": "1", "name": "f", "arguments": {"é": 1}}]}
    trace = Trace(
        messages=[GREETING[0], reply], calls=[call], rewards={"a": {"score": 1, "weight": 0.5}}, metrics={"n": 2}
    )
    with registry.start_run("agent", model="m", env="web", tags={"team": "rl"}) as run, run.episode("t") as episode:
        episode.add_trace(trace)
        episode.attach("a.txt", "text")
    return run


def test_the_promised_names_exist_for_any_client(run, place):
    for name, columns in PROMISED.items():
        assert place.execute(f"select {', '.join(columns.split())} from {name}")


def test_each_name_holds_what_was_recorded(registry, run):
    def one(query):
        (row,) = registry.sql(query)
        return json.dumps(list(row.values()), ensure_ascii=False)  # as JSON, so that true is not 1

    assert one(
        "select agent, model, trainable, reward, is_truncated, turns, input_tokens, env_id, task_id from traces"
    ) == ('["agent", "m", true, 0.5, true, 1, 9, "web", "t"]')
    assert one("select position, model, finish_reason, seconds, error from calls") == '[0, "m", "length", 0.5, null]'
    assert one("select name, value, weight from scores where kind = 'reward'") == '["a", 1.0, 0.5]'
    assert one("select name, value, weight from scores where kind = 'metric'") == '["n", 2.0, null]'
    assert one("select name, value from tags") == '["team", "rl"]'
    assert one("select name, bytes, media_type from artifacts") == '["a.txt", 4, "text/plain"]'
    assert one("select sum(input_tokens), avg(turns), round(avg(reward) / 3, 2) from traces") == "[9, 1.0, 0.17]"
    (reply,) = registry.sql(
        "select content, reasoning, tool_calls from messages where role = :role", {"role": "assistant"}
    )
    assert (reply["content"], reply["reasoning"]) == (None, "Hm.")
    assert json.loads(reply["tool_calls"]) == [{"id": "1", "name": "f", "arguments": '{"é":1}'}]


def test_ordinary_queries_work_as_typed(registry, run):
    assert registry.sql("select count(*) as n from messages where content like '%hello%'; ") == [{"n": 1}]
    assert registry.sql("-- a comment\nselect ':not_a_parameter ?' as t") == [{"t": ":not_a_parameter ?"}]
    assert list(registry.sql("select r.id, e.id from runs r join episodes e on e.run_id = r.id")[0]) == ["id", "id_2"]
    counting = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 2500) select i from n"
    assert len(registry.sql(counting)) == 2500
    if not registry.store.database.label.startswith("postgresql"):
        assert len(registry.sql("select call.value from messages, json_each(tool_calls) as call")) == 1


def test_the_database_refuses_every_write(registry, run, tmp_path):
    statements = [
        "delete from run_rows",
        "update runs set status = 'failed'",
        "drop view runs",
        "create table mine (x int)",
        "select 1; delete from run_rows",
        "commit; delete from run_rows",
        "with gone as (delete from run_rows returning 1) select * from gone",
        "select * into mine from runs",
        "pragma query_only = off",
        "pragma writable_schema = on",
        f"vacuum into '{tmp_path}/copy.db'",
        f"attach '{tmp_path}/copy.db' as other",
        f"copy (select 1) to '{tmp_path}/copy.db'",
        "select nextval('run_rows_run_seq')",
        "select pg_read_file('PG_VERSION')",
    ]
    for statement in statements:
        with pytest.raises(InputError):
            registry.sql(statement)
    assert registry.sql("select status, episodes from runs") == [{"status": "completed", "episodes": 1}]
    assert not (tmp_path / "copy.db").exists()
    with registry.start_run("still writable") as later:
        later.record(scored())


def test_a_bad_or_endless_query_gets_a_clear_error(registry, run):
    with pytest.raises(InputError, match="no_such_column"):
        registry.sql("select no_such_column from runs")
    with pytest.raises(InputError, match=r"time limit of 0\.1 s"):
        registry.sql(
            "with recursive n(i) as (select 1 union all select i + 1 from n) select max(i) from n", timeout=0.1
        )


@pytest.mark.parametrize("few_runs", [1, 300])
def test_runs_are_listed_newest_first_and_filtered(registry, monkeypatch, few_runs):
    monkeypatch.setattr("runreg.registry.catalog.runs._FEW_RUNS", few_runs)
    last_year = datetime.now(UTC) - timedelta(days=365)
    with registry.open_runs.start({"experiment": "agent", "model": "a", "started_at": last_year}) as old:
        pass
    with registry.start_run("agent", model="b", env="web", tags=["ci", "pr=12"]) as tagged:
        pass
    running = registry.start_run("agent-2", model="a", tags={"pr": 13})

    def listed(**filters):
        return [row["id"] for row in registry.list_runs(**filters)]

    assert listed() == [running.id, tagged.id, old.id]
    assert listed(limit=1) == listed(status="running") == listed(tags={"pr": 13}) == [running.id]
    assert listed(experiment="agent") == [tagged.id, old.id]
    assert listed(model="a", experiment="agent") == listed(model="a", status="completed") == [old.id]
    assert listed(env="web") == listed(tags=["ci", "pr"]) == listed(tags=["pr=12"]) == [tagged.id]
    assert listed(since="7d") == listed(since=f"{last_year + timedelta(days=2):%Y-%m-%d}") == [running.id, tagged.id]
    assert listed(experiment="a%") == listed(experiment="Agent") == []
    assert registry.list_runs(env="web")[0]["tags"] == {"ci": None, "pr": "12"}
    for bad in ({"status": "done"}, {"since": "last week"}, {"since": "3months"}):
        with pytest.raises(InputError):
            listed(**bad)


def test_a_run_is_found_by_id_part_directory_or_latest(registry, run, monkeypatch):
    with registry.start_run("other") as newer:
        pass
    (episode,) = registry.episodes(run.id)
    for name in (run.id, run.id[:-4], run.id[-8:], run.dir, f"{run.dir}/", run.path, run.path / "traces.jsonl"):
        assert registry.get_run(name).id == run.id
    monkeypatch.chdir(run.path)
    assert (registry.get_run(".").id, registry.get_run("latest").id) == (run.id, newer.id)
    assert registry.find(episode.id[-10:]) == episode
    assert registry.find(episode.traces[0].id) == episode.traces[0]
    with pytest.raises(InputError, match=f"more than one run: {newer.id}, {run.id}"):
        registry.get_run("20")
    for name in ("%", "_", "", "agent"):
        with pytest.raises(NotFoundError):
            registry.get_run(name)


def test_tags_change_in_the_database_and_on_disk_even_while_the_run_is_live(registry):
    with registry.start_run("e", tags=["old", "kept=1"]) as run:
        registry.tag(run.id, {"new": "x=y"}, remove=["old"])
        run.record(Episode(task="t"))
    expected = {"kept": "1", "new": "x=y"}
    assert registry.get_run(run.id).tags == json.loads((run.path / "run.json").read_text())["tags"] == expected
    assert {row["name"]: row["value"] for row in registry.sql("select * from tags")} == expected
    with pytest.raises(InputError, match="tag's name"):
        registry.tag(run.id, ["=value"])


def test_a_run_keeps_its_git_commit_and_versions(registry, tmp_path):
    def git(*arguments):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def started():
        record = registry.get_run(registry.start_run("e").id)
        assert record.versions["runreg"][0].isdigit()
        return record.git_commit, record.git_dirty

    git("init")
    assert started() == (None, None)
    (tmp_path / "code.py").write_text("one")
    git("add", "code.py")
    git("commit", "-m", "first")
    assert started() == (git("rev-parse", "HEAD"), False)
    (tmp_path / "code.py").write_text("two")
    assert started() == (git("rev-parse", "HEAD"), True)
