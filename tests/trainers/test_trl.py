"""`make test-model`: the callback and the preference export with real TRL, and a tiny model on the CPU."""

import json
import subprocess
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

import pytest

from runreg.registry import Trace, export_runs

from support import PROJECT
from support.postgres import free_port

pytestmark = pytest.mark.model
SCRIPT = Path(__file__).with_name("training.py")
QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "WANDB_MODE": "disabled", "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}


def train(place, scenario, processes=1):
    """Run a scenario in the working directory, and return what each process saw."""
    started, port = [], free_port()
    try:
        for rank in range(processes):
            world = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": processes, "LOCAL_WORLD_SIZE": processes}
            world |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
            variables = place.variables | QUIET | {name: str(value) for name, value in world.items() if processes > 1}
            with open(f"log-{rank}.txt", "w") as log:
                command = [PROJECT / ".venv-model/bin/python", SCRIPT, scenario]
                started.append(subprocess.Popen(command, env=variables, stdout=log, stderr=log))
        for rank, process in enumerate(started):
            assert process.wait(timeout=900) == 0, Path(f"log-{rank}.txt").read_text()[-5000:]
    finally:
        for process in started:
            process.kill()
            process.wait()
    return [json.loads(Path(f"seen-{rank}.json").read_text()) for rank in range(processes)]


def rows(place, query, *parameters):
    with place.client() as connection:
        return connection.execute(query, parameters).fetchall()


def curve(place, run_id, name):
    return dict(rows(place, "select step, value from scalars where run_id = ? and name = ?", run_id, name))


def logged(seen, name):
    return {row["step"]: row[name] for row in seen["logs"] if row.get(name) is not None}


def grouped(episodes, field):
    groups = defaultdict(list)
    for episode in episodes:
        groups[getattr(episode, field)].append(episode)
    return groups


def step_means(episodes):
    return {step: fmean(each.reward for each in own) for step, own in grouped(episodes, "step").items()}


def all_rollouts(registry):
    episodes = (episode for run in registry.list_runs() for episode in registry.episodes(run["id"]))
    return Counter((episode.task.id, episode.traces[0].messages[-1].text) for episode in episodes)


def training_run(registry, experiment):
    (row,) = registry.list_runs(experiment=experiment)
    return registry.get_run(row["id"])


def evals_of(place, run_id):
    query = """select env_id, step, mean_reward from links join runs on runs.id = links.run_id
        where relation = 'evaluates' and target = ? and status = 'completed'"""
    return {(env, step): mean for env, step, mean in rows(place, query, run_id)}


def checkpoints(place, run_id):
    query = "select step, uri from artifact_versions where run_id = ? and kind = 'checkpoint' order by step"
    return rows(place, query, run_id)


def test_grpo_gives_the_trainers_own_figures_for_each_step_and_each_eval(sqlite_place, tmp_path):
    (seen,) = train(sqlite_place, "grpo")

    with sqlite_place.open() as registry:
        run = training_run(registry, "sums")
        episodes = registry.episodes(run.id)
        assert all_rollouts(registry) == Counter(map(tuple, seen["rollouts"]))
    assert (run.kind, run.status, run.model, run.episodes, run.config["num_generations"]) == (
        "train",
        "completed",
        "tiny",
        32,
        4,
    )
    assert step_means(episodes) == pytest.approx(logged(seen, "reward"), rel=1e-5)
    assert curve(sqlite_place, run.id, "loss") == logged(seen, "loss")
    assert [(len(own), len({each.task.id for each in own})) for own in grouped(episodes, "group_id").values()] == [
        (4, 1)
    ] * 8
    for episode in episodes:
        (trace,) = episode.traces
        assert [message.role for message in trace.messages] == ["system", "user", "assistant"]
        assert (trace.rewards["letters"] is None) == (not episode.task.data["is_even"])
        assert (trace.weights, trace.usage.output_tokens, trace.is_truncated) == ({"letters": 0.5, "Judge": 2}, 6, True)
        assert episode.task.answer == str(int(episode.task.id.removeprefix("sum/")) + 1)
    expected = {
        (f"sums/{name}", step): mean
        for name in ("eval_near", "eval_far", "test")
        for step, mean in logged(seen, f"{name}_reward").items()
    }
    assert (len(expected), evals_of(sqlite_place, run.id)) == (5, pytest.approx(expected, rel=1e-5))
    saved = checkpoints(sqlite_place, run.id)
    assert [(step, uri.endswith(f"{tmp_path}/out/checkpoint-{step}")) for step, uri in saved] == [(2, True), (4, True)]


def test_a_resume_goes_on_in_its_run_and_a_fork_starts_another(sqlite_place, tmp_path):
    (seen,) = train(sqlite_place, "resumed")

    with sqlite_place.open() as registry:
        run, fork = training_run(registry, "out"), training_run(registry, "fork")
        episodes, history = registry.episodes(run.id), registry.episodes(run.id, history=True)
        (name,) = rows(sqlite_place, "select distinct name from artifact_versions where run_id = ?", run.id)
        registry.get_artifact(f"{name[0]}:latest").download(tmp_path / "kept")
    assert (run.status, run.episodes, run.errors, len(history)) == ("completed", 16, 0, 24)
    failed = Counter((each.step, str(each.error)) for each in history if each.error)
    assert failed == {(4, "TimeoutError: The sandbox is gone."): 4}
    assert step_means(episodes) == pytest.approx(logged(seen, "reward"), rel=1e-5)
    assert curve(sqlite_place, run.id, "reward") == logged(seen, "reward")
    assert (fork.parent_run_id, fork.episodes, list(curve(sqlite_place, fork.id, "loss"))) == (run.id, 8, [3, 4])
    weights = (tmp_path / "out/checkpoint-4/model.safetensors").read_bytes()
    assert (tmp_path / "kept/model.safetensors").read_bytes() == weights


def test_each_eval_is_at_the_step_of_its_weights_and_has_only_its_own_rollouts(sqlite_place):
    train(sqlite_place, "best")

    with sqlite_place.open() as registry:
        run = training_run(registry, "out")
    query = """select step, status, episodes, mean_reward from links join runs on runs.id = links.run_id
        where relation = 'evaluates' order by started_at"""
    assert rows(sqlite_place, query) == [
        (0, "interrupted", 8, 0),
        (2, "completed", 8, 2),
        (4, "completed", 8, 4),
        (2, "completed", 8, 104),
    ]
    assert curve(sqlite_place, run.id, "eval_reward")[4] == 4
    assert curve(sqlite_place, run.id, "epoch")[2] < curve(sqlite_place, run.id, "epoch")[4]


def test_two_processes_give_one_run_with_whole_groups(sqlite_place):
    first, second = train(sqlite_place, "ranks", processes=2)

    with sqlite_place.open() as registry:
        run = training_run(registry, "out")
        episodes = registry.episodes(run.id)
        assert all_rollouts(registry) == Counter(map(tuple, first["rollouts"] + second["rollouts"]))
    assert [(len(own), len({each.task.id for each in own})) for own in grouped(episodes, "group_id").values()] == [
        (4, 1)
    ] * 2
    assert step_means(episodes) == pytest.approx(logged(first, "reward"), rel=1e-5)
    assert evals_of(sqlite_place, run.id) == pytest.approx({("out/eval", 2): logged(first, "eval_reward")[2]}, rel=1e-5)
    assert len(checkpoints(sqlite_place, run.id)) == 1


def test_an_eval_before_the_training_is_of_step_0_in_a_new_run_and_in_the_callers(sqlite_place):
    train(sqlite_place, "baseline")

    with sqlite_place.open() as registry:
        runs = [training_run(registry, experiment) for experiment in ("own", "lent")]
    for run in runs:
        assert (run.status, run.episodes, checkpoints(sqlite_place, run.id)) == ("completed", 4, [])
        assert list(evals_of(sqlite_place, run.id)) == [(f"{run.experiment}/eval", 0)]
        assert [list(curve(sqlite_place, run.id, name)) for name in ("eval_reward", "reward")] == [[0], [1]]
    assert curve(sqlite_place, runs[1].id, "after") == {1: 1}


def test_dpo_trains_on_exported_pairs_and_names_them_in_its_lineage(sqlite_place):
    def rollout(reward, *turns, tools=None):
        return Trace(messages=[{"role": "user", "content": "Q?"}, *turns], rewards={"right": reward}, tools=tools)

    def answer(text):
        return {"role": "assistant", "content": text}

    with sqlite_place.open() as registry:
        with registry.start_run("quiz", model="m") as run:
            run.record_group([rollout(1, answer("Yes.")), rollout(0, answer("No."))], task="plain")
            for name, arguments in {"add": '{"a": 1}', "find": '{"word": "x"}'}.items():
                call = {"role": "assistant", "tool_calls": [{"id": "c", "name": name, "arguments": arguments}]}
                turns, tools = [call, {"role": "tool", "tool_call_id": "c", "content": "2"}], [{"name": name}]
                pair = [rollout(1, *turns, answer("2"), tools=tools), rollout(0, answer("3"), tools=tools)]
                run.record_group(pair, task=name)
        export_runs(registry, run.id, "pairs.jsonl", format="dpo", save_as="pairs")

    (seen,) = train(sqlite_place, "dpo")

    def with_tool(name, arguments):
        tools = json.dumps([{"type": "function", "function": {"name": name}}])
        return [f"{tools}<user>: Q?;<assistant>:", f" {name}{arguments};<tool>: 2;<assistant>: 2;", " 3;"]

    plain = ["<user>: Q?;<assistant>:", " Yes.;", " No.;"]
    expected = [plain, with_tool("add", '{"a": 1}'), with_tool("find", '{"word": "x"}')]
    assert seen["pairs"] == expected
    with sqlite_place.open() as registry:
        trained = training_run(registry, "dpo")
    assert (trained.episodes, trained.mean_reward, list(curve(sqlite_place, trained.id, "loss"))) == (0, None, [1])
    assert rows(sqlite_place, "select count(*) from links where run_id = ? and relation = 'uses'", trained.id) == [(1,)]
