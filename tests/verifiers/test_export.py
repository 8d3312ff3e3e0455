import base64
import json
import math
import subprocess
from datetime import UTC, datetime

import pytest

from runreg.layout.errors import InputError
from runreg.registry import Episode, Registry, Trace, import_paths
from runreg.registry.formats.verifiers.exporting import export_verifiers
from runreg.registry.recording import change_run

from support import shared_fixtures, verifiers
from support.stores import GREETING, lines_of, scored, strict_json
from support.verifiers_samples import MODEL, episode, row, v0_output, v1_output

IMAGE = "data:image/png;base64," + base64.b64encode(bytes(6000)).decode()
LOADER = """
import json, pathlib, sys
from verifiers.v1.trace import WireTrace
from verifiers.v1.utils.trace_store import read_episodes

def seen(trace):
    usage = trace.usage and [trace.usage.input_tokens, trace.usage.completion_tokens]
    tokens = [branch.token_ids for branch in trace.branches if branch.token_ids]
    return [trace.id, trace.reward, trace.agent.trainable, trace.is_truncated, len(trace.nodes), usage, tokens]

runs = [read_episodes(pathlib.Path(path), WireTrace) for path in sys.argv[1:]]
print(json.dumps([[[item.id, item.ok, list(map(seen, item.traces))] for item in run] for run in runs]))
"""


def record_native(registry):
    """A run with everything that verifiers' records have no place for."""
    picture = [{"type": "image_url", "image_url": {"url": IMAGE, "detail": "low"}}, {"type": "audio", "data": "AA"}]
    odd = [
        {"role": "developer", "content": "NUL \0, half \ud800, line \u2028"},
        {"role": "user", "content": picture},
        {"role": "assistant", "content": None, "tool_calls": [{"name": "f"}], "logprobs": [-math.inf]},
        {"role": "tool"},
        {"role": "assistant", "content": [{"type": "text", "text": "Again."}], "parent": 1, "logprobs": [None]},
    ]
    with_tokens = scored(
        messages=[GREETING[0], GREETING[1] | {"sampled": True, "token_ids": [3], "logprobs": [-0.25]}],
        calls=[{"message": 1, "prompt_token_ids": [1, 2], "finish_reason": "content_filter"}],
    )
    judge = Trace(agent={"name": "judge", "model": "lab/large", "trainable": False}, messages=GREETING)
    with registry.start_run("native", model=MODEL, env="greet", tags=["kept"]) as run:
        run.record_group(
            [scored(usage={"input_tokens": 9, "output_tokens": 1}, is_truncated=True), with_tokens], task="plain"
        )
        task = {"id": "odd", "prompt": odd[:2], "answer": 2**70, "data": {"image": 3, "timeout": 5, "name": [1]}}
        run.record(
            Trace(messages=odd, rewards={"a": 0.5, "b": None}, weights={"a": 0.5}, info={"raw": b"x"}), task=task
        )
        run.record(scored(math.nan, metrics={"far": math.inf}, tools=[{"function": {"name": "f"}}]), task="nan")
        run.record(Episode(task="judged", traces=[judge, scored(0.5), scored(0.0)], rewards={"success": 1.0}))
        run.record(Episode(task="no trace", rewards={"success": 1.0}, result={"verdict": "pass"}))
        run.record(Episode(task="failed", error="the browser closed", traces=[Trace(messages=GREETING[:1])]))
        run.record(scored(0.0), task="retried")
        run.record(Episode(task="retried", rollout=0, traces=[scored(1.0)]))
    return run.id


def sample_runs(registry, tmp_path):
    v0 = v0_output(tmp_path / "v0", [row(0), row(0, 0.0, is_truncated=True)])
    v1 = v1_output(tmp_path / "v1", [episode(0), episode(1, None)])
    return [record_native(registry), *(run.id for run in import_paths(registry, v0, v1).runs)]


def real_runs(registry, tmp_path):
    return sorted({run.id for run in import_paths(registry, shared_fixtures("verifiers")).runs})


def comparable(item):
    """All but where it lies in its store, and the earlier attempt that is not exported."""
    return item.model_copy(update={"dir": None, "supersedes": None})


@pytest.mark.parametrize("make_runs", [sample_runs, real_runs])
@pytest.mark.slow
def test_exporting_and_importing_keeps_every_episode(tmp_path, make_runs):
    with Registry.open(save=False) as first, Registry.open(save=False) as second:
        for run_id in make_runs(first, tmp_path):
            before, directory = first.get_run(run_id), tmp_path / "exports" / run_id
            assert export_verifiers(first, run_id, directory) == before.episodes
            assert all(strict_json(line) for line in lines_of(directory / "traces.jsonl"))
            assert import_paths(second, directory).problems == []
            assert list(map(comparable, second.episodes(run_id))) == list(map(comparable, first.episodes(run_id)))
            local = {"root_id", "source"}
            assert second.get_run(run_id).model_dump(exclude=local) == before.model_dump(exclude=local)

            report = import_paths(first, directory)
            assert (report.problems, report.runs[0].added, first.get_run(run_id)) == ([], 0, before)


@pytest.mark.slow
def test_the_real_loader_reads_native_v0_and_v1_runs_with_the_same_rewards(tmp_path):
    python = verifiers.python("0.4.0")
    with Registry.open(save=False) as registry:
        run_ids = [*sample_runs(registry, tmp_path), *real_runs(registry, tmp_path)]
        for run_id in run_ids:
            export_verifiers(registry, run_id, tmp_path / run_id)
        ours = [registry.episodes(run_id) for run_id in run_ids]
    loaded = subprocess.run([python, "-c", LOADER, *run_ids], capture_output=True, text=True, timeout=180, check=False)
    assert loaded.returncode == 0, loaded.stderr
    theirs = json.loads(loaded.stdout)

    for episodes, records in zip(ours, theirs, strict=True):
        for item, (episode_id, is_ok, traces) in zip(episodes, records, strict=True):
            rewards = [trace[1] for trace in traces if trace[2]]
            assert (episode_id, is_ok) == (item.id, item.status == "ok")
            assert sum(rewards) / len(rewards) == pytest.approx(item.reward or 0, nan_ok=True)
            for trace, (trace_id, _, *rest, _) in zip(item.traces, traces, strict=False):
                usage = trace.usage and [trace.usage.input_tokens, trace.usage.output_tokens]
                assert trace_id == trace.id
                assert rest == [trace.agent.trainable, bool(trace.is_truncated), len(trace.messages), usage]
    assert theirs[0][1][2][0][-1] == [[1, 2, 3]]
    assert IMAGE in (tmp_path / run_ids[0] / "traces.jsonl").read_text()


def test_an_export_never_writes_over_anything(registry, tmp_path):
    run_id = record_native(registry)
    (tmp_path / "empty").mkdir()
    assert export_verifiers(registry, run_id, tmp_path / "empty") == 8
    before = (tmp_path / "empty" / "traces.jsonl").stat()
    for taken in (tmp_path / "empty", tmp_path / "empty" / "traces.jsonl"):
        with pytest.raises(InputError, match="not an empty directory"):
            export_verifiers(registry, run_id, taken)
    assert (tmp_path / "empty" / "traces.jsonl").stat() == before


@pytest.mark.parametrize("order", [("old", "new"), ("new", "old"), ("new", "old", "new")])
@pytest.mark.parametrize("is_redone", [True, False])
def test_a_run_ends_as_its_latest_export_says_in_any_order(tmp_path, order, is_redone):
    with Registry.open(save=False) as first, Registry.open(save=False) as second:
        run = first.start_run("resumed", model=MODEL)
        run.record(scored(), task="a")
        run.record(Episode(task="b", error="refused"))
        run.finish("interrupted", error="Stopped.", finished_at=datetime(2030, 1, 1, tzinfo=UTC))
        export_verifiers(first, run.id, tmp_path / "old")
        run = first.open_runs.take_over(first.get_run(run.id))
        if is_redone:
            run.record(Episode(task="b", rollout=0, traces=[scored()]))
        run.finish(finished_at=(end := datetime(2030, 1, 2, tzinfo=UTC)))
        export_verifiers(first, run.id, tmp_path / "new")
        for name in order:
            assert import_paths(second, tmp_path / name).problems == []
        copy = second.get_run(run.id)
        assert (copy.status, copy.error, copy.finished_at, copy.episodes) == ("completed", None, end, 2)


def test_an_export_keeps_the_parent_the_plan_the_source_and_the_link(tmp_path):
    with Registry.open(save=False) as first, Registry.open(save=False) as second:
        parent, run_id = record_native(first), record_native(first)
        fields = {"parent_run_id": parent, "planned_episodes": 9, "source": {"rescore": True}}
        change_run(first.store, run_id, lambda _: fields | {"braintrust": {"experiment_id": "e1"}})
        export_verifiers(first, run_id, tmp_path / "out")
        import_paths(second, tmp_path / "out")
        copy = second.get_run(run_id)
    assert (copy.parent_run_id, copy.planned_episodes, copy.braintrust_id) == (parent, 9, "e1")
    assert copy.source["rescore"] is True


def test_the_original_root_after_its_export_leaves_out_the_earlier_attempts_with_a_note(sqlite_place, tmp_path):
    with sqlite_place.open() as first, Registry.open(save=False) as second:
        with first.start_run("resumed", model=MODEL) as run:
            for reward in (0.0, 0.5, 1.0):
                run.record(Episode(task="a", rollout=0, traces=[scored(reward)]))
        export_verifiers(first, run.id, tmp_path / "out")
        import_paths(second, tmp_path / "out")
        report = import_paths(second, first.store.root.path)
        assert (report.problems, second.get_run(run.id).mean_reward) == ([], 1.0)
    assert "left out 2 of its superseded attempts" in report.notes[0]
