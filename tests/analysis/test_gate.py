import math

import pytest

from runreg.registry import InputError, compare, gate_mean

from support.stores import scored

PASSES = [[1]] * 40


@pytest.fixture
def gated(memory, record):
    return lambda base, new, **bars: compare(memory, record(memory, base), record(memory, new)).gate(**bars)


def stopped(registry, tasks, status="interrupted", **fields):
    """Records a run that passes its first tasks and then ends so."""
    run = registry.open_runs.start({"experiment": "exp", "layout": "packed", **fields})
    run.record_many({"task": {"id": f"t{n}", "prompt": f"Do t{n}."}, "traces": [scored()]} for n in range(tasks))
    run.finish(status)
    return run.id


@pytest.mark.parametrize(
    ("status", "planned", "how"),
    [
        ("interrupted", None, "interrupted"),
        ("failed", 40, "failed"),
        ("interrupted", 80, "interrupted, with 40 of 80 planned episodes"),
        ("completed", 41, "ended, with 40 of 41 planned episodes"),
    ],
)
def test_no_gate_passes_an_unfinished_run(memory, record, status, planned, how):
    base, new = record(memory, PASSES), stopped(memory, 40, status, planned_episodes=planned)
    result = compare(memory, base, new)
    assert result.regressions() == result.gate(margin=None, fail_under=0).reasons == (f"NEW is unfinished ({how})",)
    assert gate_mean(memory, new, fail_under=0).reasons == (f"the run is unfinished ({how})",)
    reverse = compare(memory, new, base).gate()
    assert (reverse.tripped, reverse.notes) == (False, (f"BASE is unfinished ({how}).",))


def test_a_run_that_is_still_running_is_unfinished(memory):
    with memory.start_run("exp") as run:
        run.record(scored(), task="t")
        assert gate_mean(memory, run.id, fail_under=0).reasons == ("the run is unfinished (running)",)
    assert not gate_mean(memory, run.id, fail_under=0).tripped


def test_a_rescore_does_not_finish_a_run(memory):
    run = stopped(memory, 2, planned_episodes=40)
    for _ in range(2):
        run = stopped(memory, 2, "completed", planned_episodes=2, parent_run_id=run, source={"rescore": True})
        assert "2 of 40 planned" in gate_mean(memory, run, fail_under=0).reasons[0]


def test_missing_unscored_and_changed_tasks_add_up_to_a_real_share(memory, record):
    base = record(memory, [*PASSES, ["boom"]])
    new = [[1], ["boom"], [math.nan], *PASSES[3:-1]]
    tolerated = compare(memory, base, record(memory, new, prompts={"t0": "Edited."})).gate()
    lacking = compare(memory, base, record(memory, new[:-1], prompts={"t0": "Edited."}))
    assert (tolerated.tripped, tolerated.notes[0][:27]) == (False, "NEW lacks 4 of the 40 tasks")
    assert lacking.to_dict()["lacking"] == {"missing": 2, "unscored": 2, "changed": 1}
    assert lacking.regressions(1) == (
        "NEW lacks 5 of the 40 tasks that BASE scored (2 missing, 2 not scored, 1 with another prompt or answer)",
    )
    assert not lacking.gate(margin=None, fail_under=1 - 0.1).tripped


def test_tasks_that_only_new_has_are_no_fault(gated):
    assert gated(PASSES[:10], PASSES).reasons == ()


@pytest.mark.parametrize(("top", "margin", "needed"), [(1, 0, 6), (1, 0.02, 6), (1, 0.1, 7), (1, 0.5, 13), (10, 5, 13)])
def test_the_number_needed_is_the_first_at_which_the_test_shows_a_total_fall(gated, top, margin, needed):
    assert needed == math.ceil(math.log(0.025) / math.log((1 + margin / top) / 2))
    for tasks in (1, needed - 1, needed):
        gate = gated([[top]] * tasks, [[0]] * tasks, margin=margin)
        assert (gate.tripped, gate.too_few_tasks, gate.tasks_needed) == (tasks >= 3, tasks < needed, needed)
        assert (f"at least {needed} needed" in (gate.reasons or gate.notes)[0]) == (tasks < needed)


@pytest.mark.parametrize(("new", "margin"), [([1, 1, 1, 1, 0], 0), ([1, 1, 1, 1, 1], 0), ([1, 1, 1, 0, 0], 0.2)])
def test_too_few_tasks_pass_and_say_so_if_the_mean_held(gated, new, margin):
    gate = gated([[1]] * 4 + [[0]], [[reward] for reward in new], margin=margin)
    assert (gate.tripped, gate.too_few_tasks) == (False, True)
    assert "too few tasks to tell (5 paired" in gate.notes[0]


def test_a_few_tasks_that_do_settle_it_are_not_too_few(gated):
    gate = gated([[1]] * 5, [[0]] * 4 + [[1]])
    assert (gate.reasons, gate.too_few_tasks) == (("the reward fell",), False)


def test_a_fall_that_may_be_noise_passes_with_the_tasks_that_would_confirm_it(gated):
    gate = gated([[1]] * 6 + [[0]] * 14, [[0]] * 18 + [[1]] * 2)
    assert (gate.tripped, gate.too_few_tasks, gate.tasks_to_confirm) == (False, False, 77)
    assert "20 paired tasks are too few to tell that from noise. It takes about 77" in gate.notes[0]


def test_the_bar_is_held_against_the_whole_runs_mean(gated):
    base, new = [[1]], [[1], [0, 0, 1]]
    assert gated(base, new, margin=None, fail_under=0.5).reasons == ()
    assert gated(base, new, margin=None, fail_under=0.51).reasons == (
        "the mean of the reward is 0.500 over 4 scored episodes, which is under 0.51",
    )


@pytest.mark.parametrize(
    ("tasks", "bar", "reason"),
    [
        ([[0.1], [0.7]], 0.4, None),
        ([[0.79996]], 0.8, "is 0.79996 over"),
        ([[0]], 0, None),
        ([[-2]], -3, None),
        ([], 0, "has no mean"),
        ([["boom"], [math.nan]], -1, "has no mean"),
        ([[1]] * 2 + [["boom"]] * 38, 0.5, "38 of 40 tasks got no score"),
        ([[-2]] * 2 + [["boom"]] * 38, -3, "38 of 40 tasks got no score"),
        ([[1]] * 30 + [["boom"]] * 10, 0.75, None),
        ([[1]] * 36 + [["boom"]] * 4, 1, None),
    ],
)
def test_one_run_is_gated_on_its_mean(memory, record, tasks, bar, reason):
    gate = gate_mean(memory, record(memory, tasks), fail_under=bar)
    assert [reason in found for found in gate.reasons] == ([True] if reason else [])


def test_the_bar_takes_a_named_score_and_refuses_nonsense(memory, record):
    run = record(memory, [[{"metrics": {"steps": 3}}]])
    assert gate_mean(memory, run, fail_under=2, score="steps").mean == 3
    with pytest.raises(InputError, match="has no score named 'step'"):
        gate_mean(memory, run, fail_under=2, score="step")
    with pytest.raises(InputError, match="finite"):
        gate_mean(memory, run, fail_under=math.nan)


def test_the_command_says_too_few_in_every_format(sqlite_place, record):
    with sqlite_place.open() as registry:
        base, new = record(registry, [[1]] * 5), record(registry, [[0]] * 5)
    for flags in ((), ("--markdown",)):
        text = sqlite_place.runs("compare", base, new, "--fail-on-regression", *flags, code=3).out
        assert "Too few tasks to tell" in text
        assert (
            "tripped: the reward fell by 1 and on every task, with too few tasks to tell (5 paired, at least 6 needed)."
            in text
        )
    result = sqlite_place.runs("compare", base, base, "--fail-on-regression", "--json").json
    assert (result["too_few_tasks"], result["tasks_needed"]) == (True, 6)
    assert result["gate"].items() >= {"tripped": False, "margin": 0, "too_few_tasks": True, "tasks_needed": 6}.items()


def test_fail_under_works_with_or_without_a_base(sqlite_place, record):
    with sqlite_place.open() as registry:
        base, new = record(registry, PASSES), record(registry, [[1], [0]])
    assert "gate passed" in sqlite_place.runs("compare", base, new, "--fail-under", 0.5).out
    assert "gate passed" in sqlite_place.runs("compare", new, "--fail-under", 0.5, "--markdown").out
    gate = sqlite_place.runs("compare", new, "--fail-under", 0.6, "--json", code=3).json["gate"]
    assert (gate["run_id"], gate["mean"], gate["fail_under"], gate["margin"]) == (new, 0.5, 0.6, None)
    for flags in ((), ("--fail-under", 0, "--fail-on-regression")):
        assert "takes two runs" in sqlite_place.runs("compare", new, *flags, code=2).err
