"""An eval in a real process that is killed, and what must be true afterwards."""

import base64
import itertools
import multiprocessing
import multiprocessing.forkserver
import os
import signal
import threading
from collections import Counter
from unittest import mock

import sqlalchemy as sa

from runreg.registry import Episode, archive_runs, collect_garbage, delete_runs, doctor
from runreg.registry.recording import archiving
from runreg.runner import Task, Taskset, evaluate, group_reward, resume, reward
from runreg.runner.scheduling.progress import Progress

from support import PROJECT
from support.formats import import_any
from support.model_server import Raw
from support.stores import assert_one_identity, scored

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + base64.b64encode(b"x" * 4000).decode()}}
ROLLOUTS = 2


class Singles(Taskset):
    id = "crashes"

    def __init__(self, size):
        self.size = size

    def tasks(self):
        parts = ([{"type": "text", "text": f"t{number}"}, *[IMAGE] * (number == 0)] for number in range(self.size))
        return [Task(id=content[0]["text"], prompt=[{"role": "user", "content": content}]) for content in parts]

    @reward
    async def answered(self, rollout):
        return 1.0


class Groups(Singles):
    @group_reward
    async def company(self, rollouts):
        return [len(rollouts)] * len(rollouts)


def task_of(request):
    return request["messages"][0]["content"][0]["text"]


def processes():
    """Real processes that start without importing everything again."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["support.warm_start"])
    with mock.patch.dict(os.environ, PYTHONPATH=str(PROJECT / "tests")):  # the fork server does not inherit sys.path
        multiprocessing.forkserver.ensure_running()
    return context


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_at_step(fatal, *, removals=False):
    """Die just before the write path's `fatal`th step, or in the middle of it if that is an append."""
    steps = itertools.count(1)

    def guard(holder, name, *, also_after=False):
        real = getattr(holder, name)

        def guarded(*arguments, **options):
            is_step = name != "mkdir" or not os.path.isdir(arguments[0])
            if is_step and next(steps) == fatal:
                _die()
            result = real(*arguments, **options)
            if also_after and next(steps) == fatal:
                _die()
            return result

        setattr(holder, name, guarded)

    # Not fsync, which changes nothing that a killed process leaves behind.
    for name in ("mkdir", "replace", "rename", "link", *["unlink"] * removals):
        guard(os, name)
    write = os.write

    def torn_append(descriptor, data):
        if bytes(data[:1]) == b"{" and next(steps) == fatal:
            write(descriptor, data[: len(data) // 2])
            _die()
        return write(descriptor, data)

    os.write = torn_append
    guard(sa.Connection, "commit", also_after=True)


def doomed_eval(place, url, taskset, size, acknowledged, step=None, after_episodes=None, delay=0.0, resuming=False):
    """Each episode that the runner is told is committed goes to the file `acknowledged`."""
    add, counter = Progress.add, itertools.count(1)
    with open(acknowledged, "ab", buffering=0) as log:

        def note(progress, episode):
            log.write(episode.to_json() + b"\n")
            if next(counter) == after_episodes:
                threading.Timer(delay, _die).start()
            add(progress, episode)

        Progress.add = note
        if step:
            die_at_step(step)
        store = {"root": place.root, "db": place.db, "base_url": url}
        if resuming:
            resume("latest", taskset=taskset, **store)
        else:
            concurrency = 1 if step else 4
            evaluate(
                taskset, model="m", args={"size": size}, num_rollouts=ROLLOUTS, max_concurrent=concurrency, **store
            )


def doomed_import(place, source, step=None):
    """Import two episodes at a time. Die at that step, or else between the first commit and its files."""
    with mock.patch("runreg.registry.recording.appender.BATCH_EPISODES", 2), place.open() as registry:
        if step:
            die_at_step(step)
        else:
            mock.patch("runreg.registry.recording.mirror.Mirror.add", side_effect=lambda _: _die()).start()
        import_any(registry, source)


def crash_and_recover(place, server, taskset, size, *, repair_first=True, while_resuming=False, recheck=True, **when):
    """Kill an eval, check every promise, and empty the store. Returns whether the process died."""
    acknowledged = place.root.with_name("acknowledged.jsonl")
    acknowledged.write_bytes(b"")
    asked = itertools.count(1)
    server.answer = lambda request: Raw(400, "refused") if next(asked) % 3 == 1 else "fine"
    if while_resuming:
        evaluate(
            taskset,
            model="m",
            args={"size": size},
            num_rollouts=ROLLOUTS,
            root=place.root,
            db=place.db,
            base_url=server.url,
        )
    options = when | {"resuming": while_resuming}
    process = processes().Process(
        target=doomed_eval, args=(place, server.url, taskset, size, acknowledged), kwargs=options
    )
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)

    with place.open() as registry:
        promised = [Episode.from_json(line) for line in acknowledged.read_bytes().split(b"\n")[:-1]]
        assert [registry.get_episode(episode.id) for episode in promised] == promised
        if repair_first:
            assert doctor(place.root, place.db, repair=True).findings == []
            assert not recheck or doctor(place.root, place.db).findings == []
        for row in registry.list_runs():
            assert row["status"] in ("crashed", "completed")
            _resume_and_check(registry, server, row["id"], taskset, size)
            left = doctor(place.root, place.db, repair=not repair_first)
            assert left.findings == []
            assert {finding.kind for finding in left.repaired} <= {"stray_file"}
            delete_runs(registry, row["id"])
        collect_garbage(registry)
    assert [path.name for path in place.root.glob("*") if path.name != ".runreg"] == []
    return process.exitcode != 0


def _resume_and_check(registry, server, run_id, taskset, size):
    before = registry.episodes(run_id, history=True)
    have = Counter(episode.task.id for episode in registry.episodes(run_id) if episode.status == "ok")
    missing = {f"t{number}": ROLLOUTS - have[f"t{number}"] for number in range(size)}
    needed = Counter({task: ROLLOUTS if taskset is Groups else count for task, count in missing.items() if count})

    # Under another path, since the dead process's last requests may still be arriving.
    server.answer = lambda request: "fine"
    server.requests.clear()
    run = resume(run_id, registry=registry, taskset=taskset, base_url=f"{server.url}/again")
    assert Counter(task_of(request) for request in server.requests if "again" in request["_path"]) == needed

    final = assert_one_identity(registry, run_id)
    assert sorted((item.task.id, item.rollout) for item in final) == sorted(itertools.product(missing, range(ROLLOUTS)))
    assert (run.status, run.errors, run.mean_reward) == ("completed", 0, 1 + ROLLOUTS * (taskset is Groups))
    assert registry.episodes(run_id, history=True)[: len(before)] == before


def record_beside_others(place, run_id, worker):
    with place.open() as registry, registry.join_run(run_id) as shared, registry.start_run(f"own-{worker}") as own:
        for number in range(20):
            shared.record(scored(info={"by": [worker, number]}), task=f"t{number % 2}")
            own.record(scored(), task="t")


def archive_and_die(place, step, undo):
    archiving.CHUNK_EPISODES = 2
    with place.open() as registry:
        die_at_step(step, removals=True)
        archive_runs(registry, "tag:team", undo=undo)
