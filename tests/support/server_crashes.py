"""`runs serve` in a real process that is killed, with clients that go on, and what must be true meanwhile."""

import http.client
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from unittest import mock

from runreg import cli
from runreg.registry import doctor
from runreg.registry.store import rewrites

from support.api import TOKEN, Client, episode
from support.crashes import die_at_step, processes
from support.stores import Place, assert_one_identity

STEPS = ["one", "two", "three", "four"]
NO_ANSWER = (OSError, http.client.HTTPException)


def _serve(place, pipe, step):
    if step:
        die_at_step(step)
    rewrites.SMALL_BYTES = 0  # so that late scores wait for the rewrite of a log, as those of a large run do
    store = ["--root", str(place.root), *(("--db", place.db) if place.db else ())]
    sys.argv = ["runs", "serve", "--port", "0", "--token", TOKEN, *store]
    with mock.patch.multiple("runreg.cli.render.output", line=pipe.send, note=mock.DEFAULT):
        cli.main()


@contextmanager
def doomed_server(place, step=None):
    """Give the process and a client, or None if it died as it started. It dies at `step`, or else after the block."""
    ours, theirs = processes().Pipe(duplex=False)
    process = processes().Process(target=_serve, args=(place, theirs, step))
    process.start()
    theirs.close()
    try:
        api = None
        with ours, suppress(EOFError):
            api = Client(ours.recv().split()[-1])
        yield process, api
    finally:
        process.kill()
        process.join()
    assert process.exitcode == -signal.SIGKILL


class Harness:
    """A client that sends each request again until it is answered, and remembers what it was promised."""

    def __init__(self, run, name):
        self.run, self.name = run, name
        self.recorded = {}
        """The reward of each episode whose commit was acknowledged."""
        self.appended = {}
        """The texts of the steps that were acknowledged, by episode."""
        self.rounds = self.answers = 0
        self._requests = self._script()
        self._pending = next(self._requests)

    def _script(self):
        while True:
            name = f"{self.name}-{self.rounds}"
            shot = yield f"{self.run}/blobs?name=shot.png", name.encode()
            batch = [episode(self.name, id=f"{name}-{part}", artifacts=[shot]) for part in "ab"]
            self.recorded |= {item["id"]: 1 for item in (yield f"{self.run}/episodes", batch)}
            self.recorded[f"{name}-a"] = mock.ANY
            self.recorded[f"{name}-a"] = (yield f"/api/episodes/{name}-a/scores", {"rewards": {"late": 1}})["reward"]

            yield f"{self.run}/open-episodes", {"id": (stepwise := f"{name}-c"), "task": self.name}
            self.appended[stepwise] = []
            for position, text in enumerate(STEPS):
                step = {"key": text, "messages": [{"role": "user", "content": text}], "artifacts": [shot]}
                assert (yield f"/api/episodes/{stepwise}/append", step) == {"position": position}
                self.appended[stepwise].append(text)
            self.recorded[stepwise] = (yield f"/api/episodes/{stepwise}/finish", {"rewards": 1})["reward"]
            self.rounds += 1

    def work(self, api, rounds=float("inf")):
        """Go on until so many rounds are done, or the server is gone."""
        with suppress(*NO_ANSWER):
            while self.rounds < rounds:
                self._pending = self._requests.send(api.post(*self._pending))
                self.answers += 1

    def check(self, registry):
        """Everything that was acknowledged is in the store, whether or not a server is running."""
        self.check_recorded(registry)
        for episode_id, acknowledged in self.appended.items():
            traces = registry.find(episode_id).traces
            texts = [message.text for trace in traces for message in trace.messages]
            assert texts in (acknowledged, STEPS[: len(acknowledged) + 1])  # one more may have lost only its answer

    def check_recorded(self, registry):
        for episode_id, reward in self.recorded.items():
            assert registry.get_episode(episode_id).reward == reward
            assert registry.read_artifact(episode_id, "shot.png") == episode_id.rpartition("-")[0].encode()


def work_together(api, harnesses, meanwhile):
    with ThreadPoolExecutor(len(harnesses)) as threads:
        working = [threads.submit(harness.work, api) for harness in harnesses]
        meanwhile()
        for future in working:
            future.result()


def finish_and_check(place, run, harnesses):
    """End each client's round on a new server. The run must then hold exactly what was acknowledged."""
    with doomed_server(place) as (_, api):
        if api.get(run)["status"] != "completed":
            assert api.get(run)["status"] == "running"
            for harness in harnesses:
                harness.work(api, harness.rounds + 1)
        assert api.post(f"{run}/finish")["status"] == "completed"
    with place.open() as registry:
        stored = assert_one_identity(registry, run.rpartition("/")[2])
        assert {item.status for item in stored} == {"ok"}
        for harness in harnesses:
            harness.check(registry)
            own = [item for item in stored if item.task.id == harness.name]
            assert [(item.rollout, item.id) for item in own] == list(enumerate(harness.recorded))
    assert doctor(place.root, place.db).findings == []


class Grader(Harness):
    """A client that gives the episodes of a closed run one late score after another."""

    def __init__(self, run, episode_ids):
        self._episode_ids = episode_ids
        self.scores = set()
        """The episode and the name of each score that was acknowledged."""
        super().__init__(run, "grader")

    def _script(self):
        while True:
            for episode_id in self._episode_ids:
                yield f"/api/episodes/{episode_id}/scores", {"rewards": {(name := f"late{self.rounds}"): 1}}
                self.scores.add((episode_id, name))
            self.rounds += 1

    def check(self, registry):
        stored = {(item.id, name) for item in registry.episodes(self.run.rpartition("/")[2]) for name in item.rewards}
        assert self.scores <= stored

    check_recorded = check


@contextmanager
def rebuilt(place, directory):
    """Open a store that is rebuilt from a copy of the root's files, as after the loss of its database."""
    shutil.copytree(place.root, directory, ignore=shutil.ignore_patterns("registry.db*", "store.json", "*.owner"))
    try:
        assert {finding.kind for finding in doctor(directory, rebuild=True).findings} <= {"lost_open_episodes"}
        with Place(directory).open() as registry:
            yield registry
    finally:
        shutil.rmtree(directory)
