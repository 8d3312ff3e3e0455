import base64
import json
import math
from datetime import UTC, datetime

import pytest

from runreg.registry import ConflictError, Episode, InputError, Trace
from runreg.registry.braintrust import spans, upload
from runreg.registry.braintrust.link import link_braintrust
from runreg.registry.braintrust.push import push_braintrust
from runreg.registry.braintrust.transport import BraintrustError
from runreg.registry.records import with_plain_markers

from support.braintrust_server import KEY, LOST, Raw
from support.stores import GREETING, scored

START = datetime(2026, 7, 17, 10, tzinfo=UTC)


@pytest.fixture
def push(braintrust, local):
    """Record episodes, push them, and give the experiment's rows by id."""

    def record_and_push(*episodes, **labels):
        with local.start_run("agent", **{"model": "m"} | labels) as run:
            run.record_many(episodes)
        return braintrust.rows[push_braintrust(local, run.id, project="web").run.braintrust_id]

    return record_and_push


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(upload, "BATCH_ROWS", 4)


def conversation(turns, text="Go on."):
    messages = [{"role": role, "content": text} for _ in range(turns) for role in ("user", "assistant")]
    usage = {"input_tokens": 9, "output_tokens": 2}
    calls = [{"message": 2 * turn + 1, "usage": usage, "started_at": START, "seconds": 1.5} for turn in range(turns)]
    return Trace(messages=messages, calls=calls, rewards={"correct": 1.0, "style": {"score": 0.5, "weight": 0}})


def test_an_episode_is_a_root_span_with_children_for_traces_and_calls(braintrust, local, push):
    judge = scored(0.0, agent={"name": "judge", "trainable": False}, usage={"input_tokens": 5, "output_tokens": 1})
    task = {"id": "sums/1", "prompt": "2+2?", "answer": "4"}

    rows = push(Episode(id="e", task=task, traces=[conversation(2), judge]), tags=["nightly", "pr=7"])

    root, solver, first, second, judged = rows.values()
    run, (experiment,) = local.get_run("latest"), braintrust.experiments
    assert list(rows) == ["e", "e/0", "e/0/0", "e/0/1", "e/1"]
    assert [row["span_attributes"]["type"] for row in rows.values()] == ["eval", "task", "llm", "llm", "task"]
    assert [row.get("span_parents") for row in rows.values()] == [
        parent and [parent["span_id"]] for parent in (None, root, solver, solver, root)
    ]
    assert len({row["span_id"] for row in rows.values()}) == 5
    assert len({row["root_span_id"] for row in rows.values()}) == 1
    assert (root["input"], root["output"], root["expected"]) == ({"task": "sums/1", "prompt": "2+2?"}, "Go on.", "4")
    assert root["scores"] == {"reward": 1.0, "correct": 1.0, "style": 0.5}
    assert judged["scores"] == {"judge/correct": 0.0}
    assert (len(first["input"]), len(second["input"])) == (1, 3)
    assert (first["metrics"]["start"], first["metrics"]["end"]) == (START.timestamp(), START.timestamp() + 1.5)
    assert sum(row["metrics"].get("tokens", 0) for row in rows.values()) == run.input_tokens + run.output_tokens
    assert (experiment["name"], experiment["tags"]) == ("agent", ["nightly", "pr=7"])
    assert root["metadata"]["runreg_run_id"] == experiment["metadata"]["runreg_run_id"] == run.id
    assert json.loads((local.store.root.path / run.dir / "experiment.json").read_text())["verified"]


def test_two_runs_give_a_task_the_same_input_so_that_braintrust_pairs_them(push):
    first, second = (push(Episode(id=model, task="t", traces=[scored()]), model=model)[model] for model in "ab")
    assert first["input"] == second["input"] == {"task": "t", "prompt": "Say hello."}


def test_rewards_outside_0_to_1_go_to_metrics(push, caplog):
    rewards = {"low": -2.0, "high": 7.5, "edge": 1.0, "tokens": 3.0, "unset": None}
    trace = Trace(messages=GREETING, rewards=rewards, metrics={"high": 0.5, "start": 2.0, "unset": None})

    root, child = push(Episode(task="t", traces=[trace])).values()

    assert root["scores"] == child["scores"] == {"edge": 1.0}
    assert root["metrics"] == {"reward": 9.5, "low": -2.0, "high": 7.5, "reward/tokens": 3.0}
    assert child["metrics"] == {"low": -2.0, "high": 7.5, "reward/tokens": 3.0, "metric/high": 0.5, "metric/start": 2.0}
    assert "not between 0 and 1: 1" in caplog.text


def test_odd_records_push_as_strict_json(braintrust, push):
    image = "data:image/png;base64," + base64.b64encode(b"\x89PNG" * 2000).decode()
    info = {"nan": math.nan, "bytes": b"\xff\0", "big": 2**70, "vast": 1 << 20000, "k\ud800\0": -math.inf}
    odd = Trace(
        messages=[
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": image}}, "bare text"]},
            {"role": "assistant", "content": "a\0b\ud83d\u2028", "tool_calls": [{"name": "f", "arguments": "{"}]},
            {"role": "assistant", "parent": -1},
        ],
        calls=[
            {"message": 1, "usage": {"input_tokens": 2**70, "output_tokens": 1, "cost": math.nan}},
            {"error": "timed out", "started_at": START, "seconds": math.inf},
            {"message": 2},
        ],
        rewards={"r\ud800": math.nan},
        metrics={"m": math.inf},
        info=info,
    )

    rows = push(
        Episode(id="odd", task={"id": "t\ud800", "answer": [math.inf]}, traces=[odd]),
        Episode(id="failed", task="u", error="the browser died"),
        Episode(id="blank", task="v", traces=[Trace()]),
        env={"id": "e", "args": {"limit": math.inf}},
    )

    assert rows["odd"]["expected"] == ["Infinity"]
    assert rows["odd"]["metadata"]["not_finite"] == {"r\ufffd": "NaN", "reward": "NaN"}
    assert rows["odd/0"]["metadata"]["info"] == {
        "nan": "NaN",
        "bytes": "[2 bytes, not uploaded]",
        "big": str(2**70),
        "vast": hex(1 << 20000),
        "k\ufffd\ufffd": "-Infinity",
    }
    assert rows["odd/0/0"]["output"]["content"] == "a\ufffdb\ufffd\u2028"
    assert rows["odd/0/0"]["input"][0]["content"][0]["text"].startswith("[image/png ")
    assert (rows["odd/0/1"]["error"], rows["failed"]["error"]) == ("timed out", "the browser died")
    assert not {"scores", "output"} & (rows["failed"].keys() | rows["blank"].keys())
    assert not any(b"runreg-blob" in request.data for request in braintrust.requests)


def test_secrets_reach_no_upload(braintrust, local, monkeypatch):
    other, named = "later-known-0123456789", "opaque-value-98765"
    with monkeypatch.context() as unaware:
        unaware.delenv("BRAINTRUST_API_KEY")
        with local.start_run("agent", env={"id": "e", "args": {"note": KEY}}) as run:
            messages = [{"role": "user", "content": f"{KEY} and {other}"}]
            run.record(Trace(messages=messages, info={"api_key": named, "raw": KEY.encode()}), task="t")
    monkeypatch.setenv("OTHER_API_KEY", other)

    push_braintrust(local, run.id, project="web")

    sent = b"".join(request.data for request in braintrust.requests).decode()
    assert "[redacted] and [redacted]" in with_plain_markers(sent)
    assert not any(secret in sent for secret in (KEY, other, named, base64.b64encode(KEY.encode()).decode()))


def test_a_push_that_fails_halfway_is_completed_by_the_next(braintrust, registry, make_run, small_batches):
    run = make_run(registry, episodes=8)
    braintrust.fault = lambda request: request.is_insert and len(braintrust.inserts) > 2 and Raw(503)

    with pytest.raises(BraintrustError, match=r"incomplete \(rows accepted: 8\)"):
        push_braintrust(registry, run.id, project="web")
    (rows,) = braintrust.rows.values()
    halfway = dict(rows)
    assert (len(halfway), registry.get_run(run.id).braintrust) == (8, None)

    braintrust.fault = lambda request: None
    pushed = push_braintrust(registry, run.id, project="web")

    assert (pushed.episodes, pushed.rows, len(rows)) == (8, 16, 16)
    assert rows.items() >= halfway.items()
    assert [experiment["id"] for experiment in braintrust.experiments] == [pushed.run.braintrust_id]


def test_lost_answers_make_no_duplicates(braintrust, local, make_run, small_batches):
    braintrust.add_experiment("web", "agent")
    braintrust.fault = lambda request: len(braintrust.requests) % 2 and LOST
    pushed = push_braintrust(local, make_run(local, episodes=3).id, project="web")
    assert [len(rows) for rows in braintrust.rows.values()] == [0, pushed.rows] == [0, 6]


def test_an_experiment_that_is_not_ours_is_never_written_into(braintrust, local, make_run):
    run = make_run(local)
    theirs = [braintrust.add_experiment("web", "agent")]

    def take_the_next_name_first(request):
        if (request.method, request.path) == ("POST", "/v1/project"):
            theirs.append(braintrust.add_experiment("web", f"agent-{run.id[-8:]}"))

    braintrust.fault = take_the_next_name_first
    first, second = (push_braintrust(local, run.id, project="web") for _ in range(2))

    assert (first.run.braintrust.experiment_name, first.run.braintrust.requested_name) == (f"agent-{run.id}", "agent")
    assert (second.run, second.changed) == (first.run, False)
    assert [braintrust.rows[experiment["id"]] for experiment in theirs] == [{}, {}]


def test_a_linked_experiment_is_not_ours_to_write_even_with_a_backlink(braintrust, local, make_run):
    run, theirs = make_run(local), braintrust.add_experiment("web", "agent")
    link_braintrust(local, run.id, id=theirs["id"], backlink=True)

    with pytest.raises(ConflictError, match="--force"):
        push_braintrust(local, run.id, project="new")
    assert (len(braintrust.projects), len(braintrust.experiments)) == (1, 1)

    assert push_braintrust(local, run.id, project="web", force=True).run.braintrust_id != theirs["id"]
    assert braintrust.rows[theirs["id"]] == {}


def test_a_later_push_brings_late_scores_and_removes_superseded_attempts(braintrust, local):
    with local.start_run("agent", model="m") as run:
        run.record(Episode(id="kept", task="a", traces=[scored(0.25)]))
        run.record(Episode(id="failed", task="b", rollout=0, traces=[conversation(2)], error="timed out"))
    rows = braintrust.rows[push_braintrust(local, run.id, project="web").run.braintrust_id]
    assert len(rows) == 6

    local.score("kept", {"late": 0.5})
    with local.open_runs.take_over(local.get_run(run.id)) as resumed:
        resumed.record(Episode(id="retried", task="b", rollout=0, traces=[scored()]))
    braintrust.experiments[0]["name"] = "renamed"
    push_braintrust(local, run.id, project="web")

    assert list(rows) == ["kept", "kept/0", "retried", "retried/0"]
    assert rows["kept"]["scores"] == {"correct": 0.25, "late": 0.5, "reward": 0.75}


def test_batches_keep_to_their_size_even_within_one_episode(braintrust, push, monkeypatch):
    monkeypatch.setattr(upload, "BATCH_BYTES", 30_000)
    rows = push(Episode(task="t", traces=[conversation(10, "x" * 1000)]))
    assert len(rows) == 12
    assert len(braintrust.inserts) > 3
    assert max(len(request.data) for request in braintrust.inserts) < 30_020


def test_a_batch_that_is_too_large_is_split_and_later_ones_are_smaller(braintrust, local, make_run, monkeypatch):
    monkeypatch.setattr(upload, "BATCH_BYTES", 8000)
    braintrust.max_bytes = 3000
    pushed = push_braintrust(local, make_run(local, episodes=30).id, project="web")
    assert len(braintrust.rows[pushed.run.braintrust_id]) == 60
    assert 0 < sum(len(request.data) > 3000 for request in braintrust.inserts) < 6


def test_a_row_too_large_for_any_request_goes_shortened_and_says_so(push, caplog):
    messages = [*GREETING, {"role": "tool", "content": "é" * 2**22}, {"role": "assistant", "content": "The end."}]
    root, child = push(Episode(task="t", traces=[Trace(messages=messages)])).values()
    assert (root["output"], child["metadata"]["shortened"]) == ("The end.", True)
    assert "bytes not uploaded]" in child["output"]
    assert "The end." in child["output"]
    assert "middle left out: 1" in caplog.text


def test_a_call_repeats_only_the_end_of_a_long_conversation(push, monkeypatch):
    monkeypatch.setattr(spans, "PROMPT_BYTES", 3500)
    rows = push(Episode(id="e", task="t", traces=[conversation(5, "x" * 1000)]))
    assert [len(rows[f"e/0/{turn}"]["input"]) for turn in range(5)] == [1, 3, 3, 3, 3]
    assert rows["e/0/4"]["metadata"]["earlier_messages_left_out"]
    assert len(rows["e/0"]["input"] + rows["e/0"]["output"]) == 10


def test_a_row_that_is_refused_fails_the_push_but_not_the_other_rows(braintrust, local, push):
    braintrust.max_bytes = 3000
    with pytest.raises(BraintrustError, match="refused 1 of the rows; first large, "):
        push(Episode(id="large", task={"id": "a", "prompt": "x" * 5000}), Episode(id="small", task="b"))
    assert [list(rows) for rows in braintrust.rows.values()] == [["small"]]
    assert local.get_run("latest").braintrust is None


def test_rows_that_the_answer_leaves_out_are_not_taken_as_accepted(braintrust, push):
    braintrust.fault = lambda request: request.is_insert and Raw(body={"row_ids": ["e"]})
    with pytest.raises(BraintrustError, match="e/0, which its answer left out"):
        push(Episode(id="e", task="t", traces=[scored()]))


def test_a_push_streams(braintrust, local, make_run, small_batches, monkeypatch):
    run, read, read_at_insert = make_run(local, episodes=20), [], []
    episodes = local.iter_episodes
    monkeypatch.setattr(local, "iter_episodes", lambda run: (read.append(1) or item for item in episodes(run)))
    braintrust.fault = lambda request: request.is_insert and read_at_insert.append(len(read))
    push_braintrust(local, run.id, project="web")
    assert read_at_insert == [3, 5, 7, 9, 11, 13, 15, 17, 19, 20]


def test_a_push_needs_a_project_and_episodes(braintrust, local, make_run):
    with pytest.raises(InputError, match="BRAINTRUST_PROJECT"):
        push_braintrust(local, make_run(local).id)
    with pytest.raises(InputError, match="no episodes"):
        push_braintrust(local, make_run(local, episodes=0).id, project="web")
    assert braintrust.requests == []


@pytest.mark.parametrize("refused", [False, True])
def test_an_eval_pushes_at_its_end_and_a_failed_push_does_not_harm_it(braintrust, sqlite_place, refused):
    braintrust.fault = lambda request: refused and request.is_insert and Raw(403)
    flags = ["-m", "baseline/careful", "-n", 2, "--push-braintrust", "--project", "web", "--json"]
    result = sqlite_place.runs("eval", "reverse-text", *flags, code=int(refused))

    (printed,) = result.json
    (stored,) = sqlite_place.runs("list", "--json").json
    assert printed == stored
    assert (stored["status"], stored["episodes"]) == ("completed", 2)
    assert stored["braintrust_id"] == (None if refused else braintrust.experiments[0]["id"])
    assert ("runs push-braintrust" in result.err) == refused
