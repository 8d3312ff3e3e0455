"""Episodes that are recorded step by step, and harnesses that resume."""

import asyncio
import threading

import pytest
import sqlalchemy as sa

from runreg.registry import Call, ConflictError, Episode, InputError, StorageError, backup, collect_garbage, doctor
from runreg.registry.recording import OpenEpisode
from runreg.registry.records import Ending

from support.crashes import IMAGE
from support.stores import Place, assert_one_identity, finish, scored


def said(text, role="user", **fields):
    return {"role": role, "content": text, **fields}


def leave_open(run):
    """End the run as a process that dies would, without a word to its episodes."""
    run._unfinished.clear()
    run.writer.ownership.close(Ending("interrupted"))


def test_an_open_episode_is_listed_and_shown_but_counts_only_once_it_ends(place, registry):
    with registry.start_run("e", model="m") as run, run.episode("t", info={"n": 1}) as episode:
        trace = episode.trace(agent={"name": "browser"})
        trace.append(said("Go."))
        assert trace.append(said("Gone.", "assistant"), call=Call(usage={"input_tokens": 3, "output_tokens": 1})) == 1
        trace.append(said("Again.", parent=0))
        trace.score(1.0)
        episode.attach("shot.png", b"pixels")

        (row,) = registry.sql("select * from open_episodes")
        assert (row["id"], row["run_id"], row["task_id"], row["messages"]) == (episode.id, run.id, "t", 3)
        assert row["started_at"] < row["updated_at"]
        assert (registry.get_run(run.id).episodes, registry.sql("select * from messages")) == (0, [])
        assert episode.id in place.runs("show", run.id).out
        shown = place.runs("show", episode.id[-8:]).out
        assert all(text in shown for text in ("open", "Gone.", "a branch after [0]", "shot.png"))
        assert registry.read_artifact(episode.id, "shot.png") == b"pixels"

    (stored,) = assert_one_identity(registry, run.id)
    (whole,) = stored.traces
    assert (stored.id, stored.reward, stored.info, whole.id, whole.agent.name) == (
        episode.id,
        1,
        {"n": 1},
        trace.id,
        "browser",
    )
    assert (len(whole.branches()), whole.calls[0].message, whole.usage.input_tokens) == (2, 1, 3)
    assert registry.sql("select * from open_episodes") == place.execute("select * from event_rows") == []
    with pytest.raises(ConflictError, match="has ended"):
        trace.append(said("Late."))


def test_a_bad_step_is_refused_and_leaves_the_episode_as_it_was(registry, monkeypatch):
    monkeypatch.setattr("runreg.registry.recording.open_episode.MAX_BYTES", 5000)
    with registry.start_run("e") as run, run.episode("t") as episode:
        trace = episode.trace()
        trace.append(said("First."))
        for bad, reason in ((said("x", parent=1), "parent"), ({"content": "x"}, "role"), (said("x" * 5000), "limit")):
            with pytest.raises(InputError, match=reason):
                trace.append(bad)
        with pytest.raises(InputError, match="names a message"):
            trace.add_call({"message": 1})
        assert trace.append(said("Second.")) == 1
        assert len(registry.find(episode.id).traces[0].messages) == 2


def test_a_step_whose_commit_failed_is_not_kept_and_one_whose_answer_was_lost_is_kept_once(registry, monkeypatch):
    database, write = registry.store.database, registry.store.database.write

    def full(_):
        raise StorageError("The disk is full.")

    with registry.start_run("e") as run, run.episode("t") as episode:
        trace = episode.trace()
        with monkeypatch.context() as patch:
            patch.setattr(database, "write", full)
            with pytest.raises(StorageError):
                trace.append(said("Lost."))
            patch.setattr(database, "write", lambda work: [write(work), write(work)][1])
            trace.append(said("Once."))
        assert [message.content for message in registry.find(episode.id).traces[0].messages] == ["Once."]


def test_a_step_sends_and_reads_the_same_however_many_came_before(sqlite_place):
    sent = []
    with sqlite_place.open() as registry, registry.start_run("e") as run, run.episode("t") as episode:
        trace = episode.trace()
        sa.event.listen(registry.store.database.engine, "before_cursor_execute", lambda *call: sent.append(call[2]))
        costs = []
        for _ in range(120):
            sent.clear()
            trace.append(said("The same."))
            costs.append([statement for statement in sent if "heartbeat" not in statement])
        assert costs[-1] == costs[0]
        assert len(sqlite_place.execute("select distinct length(body) from event_rows where messages = 1")) == 1


def test_no_secret_reaches_an_event(sqlite_place, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-" + "a1b2" * 10)
    with sqlite_place.open() as registry, registry.start_run("e") as run:
        episode = run.episode("t", env={"id": "web", "args": {"password": "hunter2hunter2"}})
        trace = episode.trace(agent={"sampling": {"api_key": "hunter3hunter3"}})
        trace.append(said(f"The key is {key}"))
        stored = b"".join(sqlite_place.files().values())
        assert b"The key is" in stored
        assert not any(secret.encode() in stored for secret in (key, "hunter2hunter2", "hunter3hunter3"))


@pytest.mark.parametrize("recovery", ["resume", "doctor", "backup"])
def test_what_an_episode_had_when_its_process_went_is_recorded_as_crashed(place, registry, recovery, tmp_path):
    run = registry.start_run("e", model="m")
    episode = run.episode({"id": "t", "prompt": [said([IMAGE])]}, step=7)
    (episode.path / "harness.log").write_text("mine")
    episode.score(metrics={"tries": 2})
    episode.trace().append(said([{"type": "text", "text": "Look."}, IMAGE]))
    episode.attach("shot.png", b"pixels")
    run.episode({"data": {"unnamed": True}}).attach("note.txt", "text")
    leave_open(run)
    assert collect_garbage(registry).blobs == 0
    assert [finding.kind for finding in doctor(place.root, place.db).findings] == ["open_episodes"]

    if recovery == "resume":
        registry.resume_run(run.id).finish()
    elif recovery == "doctor":
        assert doctor(place.root, place.db, repair=True).findings == []
        assert registry.get_run(run.id).status == "interrupted"
    else:
        backup(registry, tmp_path / "copy")
        place = Place(tmp_path / "copy")
    with place.open() as recovered:
        crashed, unnamed = assert_one_identity(recovered, run.id)
        assert (crashed.id, crashed.error.type, crashed.step, crashed.metrics) == (
            episode.id,
            "crashed",
            7,
            {"tries": 2},
        )
        assert recovered.with_images(crashed).traces[0].messages[0].content[1] == IMAGE
        assert recovered.read_artifact(episode.id, "shot.png") == b"pixels"
        assert (unnamed.task.id, crashed.dir, crashed.model) == (unnamed.id, episode.dir, "m")
    assert (episode.path / "harness.log").read_text() == "mine"
    assert doctor(place.root, place.db).findings == []


def test_a_runs_close_records_what_those_who_joined_it_left_open(registry):
    with registry.start_run("e") as run:
        joined = registry.join_run(run.id)
        trace = joined.episode("t").trace()
        trace.append(said("Mine."))
    (episode,) = registry.episodes(run.id)
    assert (episode.error.type, episode.traces[0].messages[0].content) == ("Unfinished", "Mine.")
    with pytest.raises(StorageError):
        trace.append(said("Too late."))
    with pytest.raises(StorageError):
        joined.finish()


@pytest.mark.parametrize("numbered", [True, False])
def test_a_harness_resumes_in_two_lines_however_often_it_crashes(registry, numbered):
    def loop(run, crash_at=None):
        done = run.recorded()
        for task in (task for task in range(3) if (task, 0) not in done):
            episode = run.episode(task, **{"rollout": 0} if numbered else {})
            episode.add_trace(scored())
            if task == crash_at:
                return leave_open(run)
            episode.finish()
        return run.finish()

    loop(registry.start_run("e", env="web"), crash_at=1)
    loop(registry.resume_run("latest"), crash_at=1)
    with registry.resume_run("latest") as run:
        assert run.recorded() == {("0", 0)}
        with pytest.raises(ConflictError, match="still running"):
            registry.resume_run(run.id)
        loop(run)
    assert [(item.task.id, item.rollout, item.status) for item in registry.episodes(run.id)] == [
        (task, 0, "ok") for task in "012"
    ]
    assert [item.error.type for item in registry.episodes(run.id, history=True) if item.error] == ["crashed"] * 2


def test_recorded_never_takes_one_models_or_steps_rollouts_for_anothers(registry):
    with registry.start_run("e", model=["a", "b"]) as run:
        run.record(Episode(task="t", model="a", step=1))
        assert [run.recorded(model=model, step=step) for model, step in (("a", 1), ("a", 2), ("b", 1))] == [
            {("t", 0)},
            set(),
            set(),
        ]
        with pytest.raises(InputError, match="model="):
            run.recorded()


def test_an_async_harness_never_writes_in_its_loops_thread(registry, monkeypatch):
    writers, write = set(), registry.store.database.write
    monkeypatch.setattr(
        registry.store.database, "write", lambda work: writers.add(threading.get_ident()) or write(work)
    )

    async def play(run, task):
        async with run.episode(task) as episode:
            trace = episode.trace()
            for turn in range(3):
                await trace.aappend(said(f"{task}/{turn}"))
            await episode.aattach("page.html", "<p>")
            if task == "cancelled":
                asyncio.current_task().cancel()
                await asyncio.sleep(1)
            await episode.ascore(1.0)

    async def main():
        async with await registry.astart_run("e") as run:
            await asyncio.gather(*(play(run, task) for task in ("a", "b", "cancelled")), return_exceptions=True)

    asyncio.run(main())
    found = {item.task.id: (item.reward, len(item.traces[0].messages)) for item in registry.episodes("latest")}
    assert found == {"a": (1, 3), "b": (1, 3), "cancelled": (None, 3)}
    assert writers
    assert threading.get_ident() not in writers


def test_follow_prints_each_step_once_until_the_episode_ends(sqlite_place):
    with sqlite_place.open() as registry, registry.start_run("e") as run, run.episode("t") as episode:
        trace = episode.trace()
        trace.append(said("step-0"))
        process = sqlite_place.start("show", episode.id, "--follow")
        for step in range(2):
            assert any(f"step-{step}" in line for line in process.stdout)
            trace.append(said(f"step-{step + 1}"))
        episode.score(0.5)
    rest = process.stdout.read()
    finish(process)
    assert (rest.count("step-"), "ended with the reward 0.5" in rest) == (1, True)


def test_an_episode_that_takes_no_step_writes_no_event(registry, monkeypatch):
    monkeypatch.setattr(OpenEpisode, "submit", None)
    with registry.start_run("e") as run, run.episode("t") as episode:
        episode.score(1.0)
    assert registry.get_run(run.id).mean_reward == 1
