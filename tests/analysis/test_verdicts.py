"""Gates, leaderboards and task reports under default settings, with rescores, scorers and settings in the store."""

import json
import re
import shlex

import pytest

from runreg.registry import InputError, Registry, compare, gate_mean, leaderboard, task_history, task_report

from support.frozen import lay_out
from support.model_server import last_text
from support.stores import Place
from support.viewer import viewing

MAIN = {"branch": "main"}


def solved(count, of=40):
    return [[1]] * count + [[0]] * (of - count)


def by(scorer, **settings):
    """The config of a run of `runs eval`."""
    return {"taskset": "sums.jsonl", "num_rollouts": 1, "layout": "packed", "scorer": scorer, **settings}


def rows(board):
    return [(entry.name, entry.mean) for entry in board.models]


def test_four_falls_of_200_are_no_verdict_anywhere(memory, record):
    base, new = record(memory, solved(200, 200), model="x"), record(memory, solved(196, 200), model="y")
    result, runner_up = compare(memory, base, new, by="status"), leaderboard(memory, "exp").models[1]
    assert (result.verdict, result.regressions(), runner_up.tied_with) == ("unclear", (), ("x",))
    for test in (result, result.slices[0], runner_up.versus_leader):
        assert (test.p_value, test.ci_low < -0.02 < 0 < test.ci_high) == (0.125, True)


def test_a_job_that_tags_its_own_run_is_held_against_the_last_completed_run_of_its_experiment(registry, place, record):
    base = record(registry, solved(22), tags=MAIN)
    record(registry, solved(0), tags=MAIN, experiment="other")
    with registry.start_run("exp", tags=MAIN) as stopped:
        stopped.finish("failed")
    new = record(registry, solved(7), tags=MAIN)
    gate = ("compare", "tag:branch=main", "latest", "--fail-on-regression", "--json")
    assert place.runs(*gate, code=3).json["base"]["run_id"] == base

    record(registry, solved(40), tags=MAIN, experiment="first of its kind")
    assert "has no completed run with the tag branch=main, other than NEW" in place.runs(*gate, code=2).err
    found = place.runs(*gate, "--experiment", "exp", code=3).json
    assert (found["base"]["run_id"], found["new"]["run_id"]) == (base, new)
    assert gate_mean(registry, "latest", fail_under=0.5, experiment="exp").run_id == new


def test_a_gate_refuses_one_run_on_both_sides(memory, record):
    run = record(memory, solved(7))
    result = compare(memory, run, "latest")
    with pytest.raises(InputError, match="same run"):
        result.gate()
    assert not result.gate(margin=None, fail_under=0).tripped


def test_a_tag_that_a_rescore_inherited_names_no_baseline(registry, record):
    base = record(registry, solved(22), tags=MAIN)
    inherited = record(registry, solved(0), tags=MAIN, rescores=base)
    new = record(registry, solved(7))
    assert compare(registry, "tag:branch=main", new).regressions() == ("the reward fell",)
    assert registry.get_run("tag:branch=main").id == base
    with pytest.raises(InputError, match="no completed run"):
        compare(registry, "tag:branch=main", inherited).gate()
    edited = {"id": "sums", "version": "2"}
    fitting = record(registry, solved(20), tags=MAIN, rescores=inherited, env=edited)
    assert compare(registry, "tag:branch=main", record(registry, solved(7), env=edited)).base.run_id == fitting
    newer = record(registry, solved(30), tags=MAIN)
    record(registry, solved(0), tags=MAIN, rescores=base)
    assert compare(registry, "tag:branch=main", new).base.run_id == newer


@pytest.mark.parametrize(
    ("base", "new", "advice"),
    [
        (by("exact"), by("numeric"), "BASE --scorer numeric"),
        (by("judge", judge_model="a"), by("judge", judge_model="b"), "BASE --scorer judge --judge-model b"),
        (by("final"), by(None, subset_scorers={"a": "final", "b": "math"}), "BASE --subset-scorers.a final --sub"),
        (by("exact", extract="A: (.*)"), by("exact"), "NEW --scorer exact --extract 'A: (.*)'"),
        (by("numeric"), {}, "NEW --scorer numeric"),
    ],
)
def test_a_gate_refuses_different_scorings_and_names_the_rescore(memory, record, base, new, advice):
    ids = {"BASE": record(memory, solved(7), config=base), "NEW": record(memory, solved(22), config=new)}
    result = compare(memory, *ids.values())
    side, flags = advice.split(" ", 1)
    with pytest.raises(InputError, match=re.escape(f"`runs rescore {ids[side]} {flags}")):
        result.gate()
    assert result.cannot_gate in result.notes


@pytest.mark.slow
def test_the_rescore_that_a_gate_names_settles_it(sqlite_place, server, tmp_path):
    (tmp_path / "sums.jsonl").write_text("".join(f'{{"prompt": "Say {n}", "answer": "{n}"}}\n' for n in range(12)))
    runs, evaluate = sqlite_place.runs, ("eval", tmp_path / "sums.jsonl", "-m", "m", "-b", server.url)
    server.answer = lambda request: f"The answer is {last_text(request).split()[1]}."
    runs(*evaluate, "--scorer", "exact", "--tag", "branch=main")
    assert "The scorer looks wrong" in runs("show").out
    assert len(runs("show", "--json").json["scorer_warnings"]) == 1
    with viewing(sqlite_place) as viewer:
        assert "The scorer looks wrong" in viewer.get(f"/runs/{runs('list', '--json').json[0]['id']}").text
    server.answer = lambda request: "It is 99."
    runs(*evaluate, "--scorer", "numeric")
    gate = ("compare", "tag:branch=main", runs("list", "--json").json[0]["id"], "--fail-on-regression")
    runs(*shlex.split(re.search("`runs (.*?)`", runs(*gate, code=2).err)[1]))
    assert "the reward fell" in runs(*gate, code=3).out


def test_another_version_of_the_extractor_is_named_and_stops_nothing(memory, record):
    def run(model, versions):
        with memory.open_runs.start(
            {"experiment": "exp", "models": [model], "config": by("numeric"), **versions}
        ) as live:
            live.record_many({"task": str(task), "rewards": {"correct": 1}} for task in range(9))
        return live.id

    old, new = run("x", {}), run("y", {"versions": {"extractor": "2"}})
    gate = compare(memory, old, new).gate()
    assert (gate.tripped, f"`runs rescore {old}`" in gate.notes[0]) == (False, True)
    board = leaderboard(memory, "exp")
    assert (rows(board), "Versions 1 and 2 of the extractor" in board.notes[0]) == ([("x", 1), ("y", 1)], True)


def test_evals_with_a_training_run_as_their_parent_are_no_rescores(memory, record):
    training = record(memory, solved(0), experiment="training", kind="train")
    evals = [record(memory, solved(count), parent_run_id=training) for count in (10, 20, 30)]
    (entry,) = leaderboard(memory, "exp").models
    assert (entry.run_ids, entry.mean) == (tuple(reversed(evals)), 0.5)
    assert {row["rescores"] for row in memory.list_runs()} == {None}


@pytest.mark.parametrize(("first", "second"), [(by("numeric"), by("exact")), ({}, {})])
def test_models_are_ranked_on_the_newest_scoring_that_all_have(memory, record, first, second):
    x, y = (record(memory, solved(count), model=model, config=first) for model, count in (("x", 30), ("y", 20)))
    record(memory, solved(0), model="x", rescores=x, config=second)
    board = leaderboard(memory, "exp")
    assert rows(board) == [("x", 0.75), ("y", 0.5)]
    assert board.benchmarks[0].scoring == ("numeric (extractor 1)" if first else "own rewards")
    assert task_report(memory, "exp").counts["always-solved"] == 20
    assert [item.rescores for item in task_history(memory, "t0")] == [None, None, x]

    record(memory, solved(10), model="y", rescores=y, config=second)
    board = leaderboard(memory, "exp")
    assert (rows(board), board.benchmarks[0].scoring) == ([("y", 0.25), ("x", 0)], "exact" if first else "own rewards")


def test_a_model_without_the_others_scoring_is_not_ranked_against_them(memory, record):
    for model in "xy":
        record(memory, solved(20), model=model, config=by("numeric"))
    odd = record(memory, solved(40), model="z", config=by("includes"))
    board = leaderboard(memory, "exp")
    assert rows(board) == [("x", 0.5), ("y", 0.5), ("z", None)]
    assert f"`runs rescore {odd} --scorer numeric`" in board.notes[0]


def test_models_that_each_play_a_tasksets_judge_are_ranked_with_a_note(memory, record):
    for model, count in (("x", 30), ("y", 20)):
        record(memory, solved(count), model=model, config={"agents": {"judge": {"model": model}}})
    board = leaderboard(memory, "exp")
    assert (rows(board), "its own judge" in board.notes[0]) == ([("x", 0.75), ("y", 0.5)], True)


def test_rescoring_an_earlier_run_does_not_make_it_the_latest(memory, record):
    earlier, _ = record(memory, solved(10)), record(memory, solved(30))
    record(memory, solved(0), rescores=earlier)
    assert rows(leaderboard(memory, "exp", latest=True)) == [("m", 0.75)]


def test_a_task_that_each_prompt_answers_steadily_is_not_flaky(sqlite_place, record):
    with sqlite_place.open() as registry:
        for name, reward in (("terse", 0), ("careful", 1)):
            config = {"system_prompt": f"You are a helpful assistant, and your answers are {name}."}
            record(registry, [[reward] * 2] * 3, config=config, tags={"prompt": name, "team": "a"})
    runs = sqlite_place.runs
    assert runs("tasks", "-e", "exp", "--json").json["counts"]["flaky"] == 0
    assert runs("tasks", "-e", "exp", "--no-separate", "--json").json["counts"]["flaky"] == 3
    assert re.search(r"m prompt=careful +1.000.*\n.*m prompt=terse +0.000", runs("leaderboard", "-e", "exp").out)
    assert [entry["mean"] for entry in runs("leaderboard", "-e", "exp", "--no-separate", "--json").json["models"]] == [
        0.5
    ]
    with viewing(sqlite_place) as viewer:
        assert "m prompt=careful" in viewer.get("/leaderboard", experiment="exp").text
        assert "m prompt=careful" not in viewer.get("/leaderboard", experiment="exp", pooled=1).text


@pytest.mark.parametrize(
    ("configs", "labels"),
    [
        (
            [{"sampling": {"temperature": 0}}, {"sampling": {"temperature": 0.7}}, {}],
            ["temperature=0", "temperature=0.7", "defaults"],
        ),
        ([{"sampling": {"temperature": 0}}, {"sampling": {"temperature": 0.0}}], [""]),
        ([{"timeout": 5, "taskset": "a.csv"}, {"api": "chat", "taskset": "./a.csv", "num_rollouts": 2}], [""]),
        (
            [{"system_prompt": f"You are a helpful assistant. Be {how}."} for how in ("brief", "thorough")],
            ["system_prompt=…brief.", "system_prompt=…thorough."],
        ),
    ],
)
def test_rows_are_named_by_the_settings_that_tell_them_apart(memory, record, configs, labels):
    for at, config in enumerate(configs):
        record(memory, solved(30 - at), config=config)
    assert [entry.label for entry in leaderboard(memory, "exp").models] == labels


def test_a_tie_names_the_row_of_a_model_that_has_several(memory, record):
    for temperature in (0, 1):
        record(memory, solved(30 - temperature), model="x", config={"sampling": {"temperature": temperature}})
    record(memory, solved(28), model="y")
    assert leaderboard(memory, "exp").models[0].tied_with == ("x temperature=1", "y")


@pytest.mark.parametrize("reward", [0, 1])
def test_a_margin_of_the_whole_range_passes_a_single_task(memory, record, reward):
    assert not compare(memory, record(memory, [[1]]), record(memory, [[reward]])).gate(margin=1).tripped


def test_one_run_on_an_extra_benchmark_unranks_nobody(memory, record):
    for model, count in (("x", 30), ("y", 20)):
        for temperature in (0, 1):
            record(memory, solved(count), model=model, env="sums", config={"sampling": {"temperature": temperature}})
    record(memory, {"a": [1]}, model="x", env="extra")
    record(memory, {"a": [0]}, model="z", env="extra")
    board = leaderboard(memory, "exp")
    assert (board.tasks, [entry.mean for entry in board.models]) == (40, [0.75, 0.75, 0.5, 0.5, None, None])
    assert [(entry.model, entry.mean) for entry in board.benchmarks[0].models] == [("x", 1), ("z", 0)]


def test_a_file_named_after_its_split_is_one_benchmark_under_either_id(memory, record):
    old, new = (
        record(memory, solved(20), model="x", env="test"),
        record(memory, solved(30), model="y", env="gsm8k-test"),
    )
    record(memory, solved(40), model="y", env="other-test", prompts={f"t{n}": f"Other {n}." for n in range(40)})
    board = leaderboard(memory, "exp")
    assert (board.tasks, rows(board)) == (40, [("y", 0.75), ("x", 0.5)])
    assert (compare(memory, old, new).tasks, len(task_report(memory, "exp").tasks)) == (40, 80)


@pytest.mark.slow
def test_a_rescore_is_marked_and_its_link_survives_a_rebuild_a_backup_and_an_import(sqlite_place, record, tmp_path):
    with sqlite_place.open() as registry:
        base = record(registry, solved(2, 3))
        rescore = record(registry, solved(1, 3), rescores=base)
    assert re.search(rf"RESCORE OF.*\n.*completed +{base[-8:]} ", sqlite_place.runs("list").out)
    with viewing(sqlite_place) as viewer:
        assert viewer.get("/").text.count(f"rescore of {base[-8:]}") == 1
    sqlite_place.runs("backup", tmp_path / "backup")
    Place(tmp_path / "imported").runs("import", sqlite_place.root)
    for file in (sqlite_place.root / ".runreg").glob("registry.db*"):
        file.unlink()
    sqlite_place.runs("doctor", "--rebuild")
    for place in (sqlite_place, Place(tmp_path / "backup"), Place(tmp_path / "imported")):
        assert {row["id"]: row["rescores"] for row in place.runs("list", "--json").json} == {rescore: base, base: None}


@pytest.mark.parametrize(
    ("url", "advice"),
    [("http://127.0.0.1:1", "runs serve"), ("s3://b/x", "--artifacts"), ("postgresql://u:pw@h/d", "--db")],
)
def test_a_url_is_no_root(sqlite_place, tmp_path, url, advice):
    (work := tmp_path / "work").mkdir()
    with pytest.raises(InputError, match=advice) as refusal:
        Registry.open(url)
    assert "pw" not in str(refusal.value)
    assert advice in sqlite_place.runs("demo", "--root", url, cwd=work, code=2).err
    assert advice in sqlite_place.runs("list", env={"RUNS_ROOT": url}, cwd=work, code=2).err
    assert not list(work.iterdir())


@pytest.mark.unmigrated
def test_an_upgrade_links_a_stored_rescore_and_no_other_run_with_a_parent(place):
    lay_out(place, "2")
    (parent, _), *children = place.execute("select id, body from run_rows order by id")[:3]
    for (run_id, body), source in zip(children, ({"rescore": True}, None), strict=False):
        record = json.dumps(json.loads(body) | {"parent_run_id": parent, "source": source}).replace("'", "''")
        place.execute(f"update run_rows set parent_run_id = '{parent}', body = '{record}' where id = '{run_id}'")
    place.runs("db", "upgrade")
    rescores = {row["id"]: row["rescores"] for row in place.runs("list", "--json").json if row["rescores"]}
    assert rescores == {children[0][0]: parent}
