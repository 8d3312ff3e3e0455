import json
import shutil
import tracemalloc

import pytest

from runreg.layout.errors import InputError
from runreg.registry import Registry, import_paths
from runreg.registry.recording.stamp import Stamper

from support.stores import assert_one_identity
from support.verifiers_samples import (
    MODEL,
    START,
    episode,
    plain_row,
    row,
    said,
    task,
    trace,
    v0_output,
    v1_output,
    write_lines,
)


@pytest.fixture
def store(sqlite_place):
    with sqlite_place.open() as registry:
        yield registry


def imported(registry, path):
    """The run, and how many episodes this import added to it."""
    report = import_paths(registry, path)
    assert report.problems == []
    (result,) = report.runs
    return registry.get_run(result.id), result.added


def test_every_output_under_a_path_is_found_and_none_is_changed(store, tmp_path):
    top = tmp_path / "outputs"
    v0_output(top / "evals" / "a", [row()])
    v1_output(top / "b", [episode()])
    v1_output(top / "b" / "nested", [episode()])
    write_lines(top / "other tool" / "results.jsonl", [{"accuracy": 1}])
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in top.rglob("*.*")}
    report = import_paths(store, top)
    assert (len({run.id for run in report.runs}), report.problems) == (3, [])
    assert {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in top.rglob("*.*")} == before
    with pytest.raises(InputError, match="holds no"):
        import_paths(store, top / "other tool")


@pytest.mark.parametrize(("output", "line"), [(v0_output, row), (v0_output, plain_row), (v1_output, episode)])
def test_a_moved_or_grown_copy_adds_only_what_is_new(registry, tmp_path, output, line):
    lines = [line(0), line(1), line(0, 0.0)]
    run, _ = imported(registry, output(tmp_path / "here", lines[:2]))
    assert imported(registry, shutil.move(tmp_path / "here", tmp_path / "there")) == (run, 0)
    grown, added = imported(registry, output(tmp_path / "later", lines[::-1]))
    assert (grown.id, added, imported(registry, tmp_path / "there")[1]) == (run.id, 1, 0)
    assert [item.rollout for item in assert_one_identity(registry, run.id)] == [0, 0, 1]


@pytest.mark.parametrize(("output", "line"), [(v0_output, plain_row), (v1_output, episode)])
def test_ids_come_from_the_content_and_identical_lines_are_separate_rollouts(new_place, tmp_path, output, line):
    lines, found = [line()] * 3, []
    for name in ("one", "two"):
        with new_place().open() as registry:
            run, added = imported(registry, output(tmp_path / name, lines))
            found.append((run.id, [(item.id, item.traces[0].id, item.rollout) for item in registry.episodes(run.id)]))
            assert (added, imported(registry, tmp_path / name)[1]) == (3, 0)
    assert found[0] == found[1]


def test_runs_that_happen_to_have_rows_in_common_stay_apart(store, tmp_path):
    rows = [plain_row(0), plain_row(1)]
    outputs = [
        v0_output(tmp_path / "first", rows),
        v0_output(tmp_path / "another model", rows, model="lab/large"),
        v0_output(tmp_path / "hotter", rows, sampling_args={"temperature": 1}),
        v0_output(tmp_path / "another reply", [rows[0], plain_row(1, 0.0)]),
    ]
    first = [imported(store, path) for path in outputs]
    assert (len({run.id for run, _ in first}), {added for _, added in first}) == (4, {2})
    assert [imported(store, path) for path in outputs] == [(run, 0) for run, _ in first]


def test_tasks_that_hash_alike_are_numbered_in_the_sources_order(store, tmp_path):
    rows = [row(example, prompt="Play.", info={"seed": example}) for example in (10, 9, 10, 2)]
    run, _ = imported(store, v0_output(tmp_path / "game", rows[:3]))
    imported(store, v0_output(tmp_path / "game", rows))
    names = [(item.task.id.removeprefix(item.task.hash), item.rollout) for item in store.episodes(run.id)]
    assert names == [("-2", 0), ("", 0), ("-2", 1), ("-3", 0)]


def test_a_resume_joins_its_run_and_supersedes_the_failures_that_it_redoes(registry, tmp_path):
    good, failed, also_failed = episode(0), episode(0, None), episode(1, None)
    run, _ = imported(registry, v1_output(tmp_path / "before", [failed, good, also_failed]))
    redone = [episode(1, 0.5, run="second"), episode(1, run="second"), episode(0, 0.5, run="second")]
    after, added = imported(registry, v1_output(tmp_path / "after", [good, *redone]))

    assert (after.id, added, after.episodes, after.errors, after.mean_reward_all) == (run.id, 3, 4, 0, 0.75)
    assert after.source["run_ids"] == ["first", "second"]
    assert after.finished_at.timestamp() == redone[-1]["traces"][0]["timing"]["agent"]["end"]
    episodes = assert_one_identity(registry, run.id)
    assert [item.supersedes for item in episodes] == [None, also_failed["id"], None, failed["id"]]
    assert imported(registry, tmp_path / "before") == (after, 0)


def test_an_earlier_state_does_not_undo_a_resume(store, tmp_path):
    good, failed = episode(0), episode(0, None)
    run, _ = imported(store, v1_output(tmp_path / "after", [good, episode(0, run="second")]))
    report = import_paths(store, v1_output(tmp_path / "before", [failed, good]))
    assert (report.runs[0].added, report.problems, store.get_run(run.id).errors) == (0, [], 0)
    assert "Left out 1 of its episodes" in report.notes[0]


def test_a_redo_supersedes_a_failure_that_is_still_in_the_file_but_a_sibling_does_not(store, tmp_path):
    lines = [episode(0, None), episode(0), episode(1, None), episode(0, run="second"), episode(1, run="second")]
    run, _ = imported(store, v1_output(tmp_path / "appended", lines))
    assert [item.supersedes for item in store.episodes(run.id)] == [None, None, lines[0]["id"], None]


def test_a_resume_of_a_run_in_which_everything_failed_joins_it(store, tmp_path):
    run, _ = imported(store, v1_output(tmp_path / "run", [episode(0, None)]))
    other, _ = imported(store, v1_output(tmp_path / "other", [episode(0, run="unrelated")]))
    after, _ = imported(store, v1_output(tmp_path / "run", [episode(0, run="second")]))
    assert (after.id, after.episodes, after.errors) == (run.id, 1, 0)
    assert other.id != run.id


def test_a_known_episode_with_another_reward_is_reported_and_the_first_is_kept(store, tmp_path):
    line = episode()
    run, _ = imported(store, v1_output(tmp_path / "run", [line]))
    line["traces"][0]["rewards"]["right"]["score"] = 0.0
    (problem,) = import_paths(store, v1_output(tmp_path / "scored again", [line])).problems
    assert (problem.line, store.get_run(run.id).mean_reward) == (1, 1.0)
    assert "another reward" in problem.reason


def test_bad_lines_are_reported_by_number_and_a_torn_one_lands_once_it_is_whole(sqlite_place, tmp_path):
    last = json.dumps(episode(3)).encode() + b"\n"
    lines = [b"{oops\n", episode(0), b"\n", b"[1]\n", b'"\xff"\n', episode(1, id="not an id"), episode(2)]
    path = v1_output(tmp_path / "run", [*lines, last[:50]]) / "traces.jsonl"
    result = sqlite_place.runs("import", path.parent, "--json", code=1)
    assert result.json[0]["episodes"] == 2
    for number, fault in (
        (1, "not JSON"),
        (4, "not a verifiers"),
        (5, "not UTF-8"),
        (6, "cannot be an id"),
        (8, "torn"),
    ):
        assert any(f"{path}:{number}:" in line and fault in line for line in result.err.splitlines())

    write_lines(path, [lines[1], lines[6], last])
    with sqlite_place.open() as registry:
        run, added = imported(registry, path)
    assert (run.id, added) == (result.json[0]["id"], 1)


def test_a_byte_order_mark_and_windows_line_ends_change_nothing(store, tmp_path):
    lines = [row(0, completion=[said("assistant", "a\u2028b\x85c")]), row(1)]
    run, _ = imported(store, v0_output(tmp_path / "unix", lines))
    windows = v0_output(tmp_path / "windows", [])
    text = "\r\n".join(json.dumps(line, ensure_ascii=False) for line in lines)
    (windows / "results.jsonl").write_bytes(text.encode("utf-8-sig"))
    (windows / "metadata.json").write_bytes((windows / "metadata.json").read_text().encode("utf-8-sig"))
    assert imported(store, windows) == (run, 0)
    (windows / "results.jsonl").write_bytes(text.encode("utf-16"))
    assert "Save it as UTF-8" in str(*import_paths(store, windows).problems)


def test_one_file_is_imported_alone_and_only_results_take_the_settings_beside_them(store, tmp_path):
    directory = v0_output(tmp_path / "run", [row()])
    v0_output(directory / "below", [row()])
    stray, _ = imported(store, write_lines(directory / "from a colleague.jsonl", [row()]))
    run, _ = imported(store, directory / "results.jsonl")
    assert (stray.model, stray.env.id, run.model, run.env.id) == (None, None, MODEL, "quiz")
    assert len(store.list_runs()) == 2


def test_missing_or_damaged_settings_cost_no_episode(store, tmp_path):
    named = write_lines(tmp_path / "quiz--lab--small" / "0a1b2c3d" / "results.jsonl", [row()])
    judged = episode(traces=[trace(), trace(0, 0.0, name="judge", model="lab/large", task=task(prompt="Grade."))])
    for path in (named, write_lines(tmp_path / "v1" / "traces.jsonl", [judged])):
        run, _ = imported(store, path.parent)
        assert (run.env.id, run.model, run.mean_reward) == ("quiz", MODEL, 1.0)
    (v0_output(tmp_path / "damaged", [row()]) / "metadata.json").write_text("{")
    report = import_paths(store, tmp_path / "damaged")
    assert (report.runs[0].added, report.problems[0].path) == (1, str(tmp_path / "damaged" / "metadata.json"))


def test_an_output_without_rollouts_makes_no_run(store, tmp_path):
    report = import_paths(store, v1_output(tmp_path / "just started", []), v0_output(tmp_path / "torn", [b'{"exa']))
    assert (report.runs, len(report.problems), store.list_runs()) == ([], 1, [])
    assert "no rollouts yet" in report.notes[0]


def test_the_early_v1_layout_is_read(store, tmp_path):
    reply = {"parent": 0, "message": said("assistant", "Ye"), "sampled": True, "finish_reason": "length"}
    line = {
        "id": "a" * 32,
        "task": {"idx": 0, "prompt": "Question 0?", "answer": "yes", "timeout": {}},
        "nodes": [
            {"message": said("user", "Question 0?")},
            reply | {"usage": {"prompt_tokens": 5, "completion_tokens": 1}},
        ],
        "rewards": {"right": 0.25, "brief": 0.5},
        "errors": [],
        "timing": {"start": START, "generation": {"start": START, "end": START + 1}},
    }
    directory = write_lines(tmp_path / "early" / "results.jsonl", [line]).parent
    (directory / "config.toml").write_text(f'model = "{MODEL}"\nnum_rollouts = 1\n[taskset]\nid = "quiz"\nsize = 3\n')
    run, _ = imported(store, directory)
    (made,) = store.episodes(run.id)[0].traces
    assert (run.env.id, run.env.api, run.env.args, run.model) == ("quiz", "v1", {"taskset": {"size": 3}}, MODEL)
    assert (made.id, made.reward, made.is_truncated, made.usage.input_tokens) == ("a" * 32, 0.75, True, 5)
    assert (run.started_at.timestamp(), run.finished_at.timestamp()) == (START, START + 1)


def test_an_episode_that_names_neither_its_task_nor_its_run_still_counts(store, tmp_path):
    lost = {"id": "b" * 32, "env": {"id": "quiz"}, "ok": False, "errors": [{"type": "E", "message": "m"}], "traces": []}
    run, _ = imported(store, v1_output(tmp_path / "run", [lost, episode()]))
    assert (run.errors, run.mean_reward, store.get_episode("b" * 32).task.id) == (1, 1.0, "unknown-task")


def test_a_training_runs_environments_and_unknown_fields_are_kept(store, tmp_path):
    run_info = {"type": "train", "id": "t", "work": {"step": 3}}
    lines = [episode(env={"id": name}, novel=[None], group={"id": "g"}) | {"run": run_info} for name in ("one", "two")]
    run, _ = imported(store, v1_output(tmp_path / "run", lines, future_setting=1))
    first, second = store.episodes(run.id)
    assert (run.kind, run.env.id, first.env.id, second.env.id, first.group_id) == ("train", None, "one", "two", "g")
    assert (first.source["novel"], first.source["run"], run.source["config"]["future_setting"]) == ([None], run_info, 1)


def test_saved_state_is_not_taken_for_a_score(store, tmp_path):
    run, _ = imported(store, v0_output(tmp_path / "run", [plain_row(right=1.0, turn=3)], state_columns=["turn"]))
    (made,) = store.episodes(run.id)[0].traces
    assert (made.metrics, made.source["turn"]) == ({"right": 1.0}, 3)


def test_keys_in_headers_and_harness_variables_reach_no_file(sqlite_place, tmp_path):
    client, harness = {"headers": {"X-Gate": "h3ader-value-77"}}, {"env": {"VAULT": "v4riable-value-88"}}
    failed = trace(0, None, agent={"config": {"model": MODEL, "client": client, "harness": harness}})
    failed["errors"] = [{"type": "E", "message": "sent h3ader-value-77"}, {"type": "E", "message": "h3ader-value-77"}]
    env = {"taskset": {"id": "quiz"}, "agent": {"harness": harness}}
    with sqlite_place.open() as registry:
        imported(registry, v1_output(tmp_path / "run", [episode(traces=[failed])], client=client, env=env))
    stored = b"".join(sqlite_place.files().values())
    assert b"X-Gate" in stored
    assert b"h3ader-value" not in stored
    assert b"v4riable-value" not in stored


def test_an_interrupted_import_is_finished_by_the_next(store, tmp_path, monkeypatch):
    directory = v0_output(tmp_path / "run", [row(number) for number in range(5)])
    monkeypatch.setattr("runreg.registry.recording.stream._BURST_SECONDS", -1)
    stamp, stamped = Stamper.stamp_validated, []

    def stamp_two(self, given, **options):
        if len(stamped) == 2:
            raise KeyboardInterrupt
        stamped.append(given)
        return stamp(self, given, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Stamper, "stamp_validated", stamp_two)
        import_paths(store, directory)
    assert store.list_runs()[0]["status"] == "interrupted"
    run, added = imported(store, directory)
    assert (added, run.episodes, run.status, len(store.list_runs())) == (3, 5, "completed", 1)


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr("runreg.registry.recording.appender.BATCH_EPISODES", 8)
    peaks = []
    with Registry.open(save=False) as registry:
        for size in (8, 40, 200):
            rows = [row(number, completion="x" * 20_000) for number in range(size)]
            directory = v0_output(tmp_path / str(size), rows)
            tracemalloc.start()
            imported(registry, directory)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[2] < peaks[1] + 1_000_000  # the longer file has 3 MB more


@pytest.mark.parametrize("times", [{"timing": {"start_time": START, "total": 0.5}}, {"generation_ms": 12.5}])
def test_a_timed_v0_row_with_another_reward_is_reported_and_the_first_is_kept(store, tmp_path, times):
    rows = [plain_row(0, **times), plain_row(1, **times), plain_row(1, **times)]
    run, added = imported(store, v0_output(tmp_path / "run", rows))
    rows[0]["reward"] = 0.77
    (problem,) = import_paths(store, v0_output(tmp_path / "run", rows)).problems
    assert (added, problem.line, store.get_run(run.id), len(store.list_runs())) == (3, 1, run, 1)


def test_distinct_tasks_that_share_an_id_are_numbered_in_the_sources_order(store, tmp_path):
    own_ids = {0: "a", 1: "a", 2: "a-2", 3: "a"}
    lines = [episode(idx, task=task(idx, id=own_ids[idx])) for idx in (1, 0, 1, 2, 3, 1)]
    report = import_paths(store, v1_output(tmp_path / "run", lines[:4], num_rollouts=3))
    assert "gives one id to distinct tasks" in report.notes[0]
    run, _ = imported(store, v1_output(tmp_path / "run", lines, num_rollouts=3))
    names = [(item.task.id, item.rollout) for item in store.episodes(run.id)]
    assert names == [("a-3", 0), ("a", 0), ("a-3", 1), ("a-2", 0), ("a-4", 0), ("a-3", 2)]
    assert store.get_episode(lines[0]["id"]).task.source["given_id"] == "a"


def test_settings_that_come_late_are_kept_and_the_missing_labels_are_reported(store, tmp_path):
    rows = [row()]
    run, _ = imported(store, write_lines(tmp_path / "run" / "results.jsonl", rows))
    (note,) = import_paths(store, v0_output(tmp_path / "run", rows)).notes
    assert "model and environment" in note
    assert f"runs delete {run.id}" in note
    assert store.get_run(run.id).config["model"] == MODEL


def test_the_config_follows_settings_that_have_grown_and_never_goes_back(store, sqlite_place, tmp_path):
    rows = [row(number) for number in range(4)]
    imported(store, v0_output(tmp_path / "small", rows[:2], num_examples=2))
    run, _ = imported(store, v0_output(tmp_path / "large", rows, num_examples=4))
    assert (run.config["num_tasks"], run.source["metadata"]["num_examples"]) == (4, 4)
    assert b"num_tasks = 4" in b"".join(sqlite_place.files().values())
    assert imported(store, tmp_path / "small") == (run, 0)


def test_v1_arguments_are_nested_as_a_live_runs_and_leave_out_the_defaults(store, tmp_path):
    seat = {"harness": {"id": "null", "env": {}}, "runtime": {"type": "subprocess"}, "network_notice": True}
    env = {
        "id": "",
        "taskset": {"id": "quiz", "count": 4, "task": {"judges": []}, "system_prompt": None},
        "retries": {"max_retries": 0},
        "solver": seat | {"model": None},
        "judge": seat | {"model": "lab/large"},
    }
    run, _ = imported(store, v1_output(tmp_path / "run", [episode()], env=env))
    assert run.env.args == run.config["env"] == {"taskset": {"count": 4}, "judge": {"model": "lab/large"}}
