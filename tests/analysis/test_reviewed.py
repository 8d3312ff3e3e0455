import pytest

from runreg.registry import compare, gate_mean, leaderboard, summarize
from runreg.registry.queries import run_version
from runreg.registry.recording import add_labels

from support.frozen import lay_out


def test_reviewed_figures_apply_corrected_grades_and_exclusions(registry, place, record):
    base = record(registry, {"a": [1], "b": [1], "c": [0], "broken": [1]}, model="x", env="sums")
    new = record(registry, {"a": [0, 0], "b": ["the grader crashed"], "c": [1], "broken": [0]}, model="y", env="sums")
    other = record(registry, {"broken": [1]}, env="words", experiment="other")
    assert not any("Corrections" in note for note in summarize(registry, new).notes)
    a, _, b, c, _ = (episode.id for episode in registry.episodes(new))
    versions = [run_version(registry, new)]
    for episode, reward in ((a, 0.25), (a, 1), (b, 0.5), (c, 0)):
        registry.label(episode, {"reward": reward})
    registry.label(c, remove=["reward"])
    versions.append(run_version(registry, new))
    registry.exclude("broken", env="sums", reason="The answer is wrong.")
    assert len({*versions, run_version(registry, new)}) == 3

    shown = place.runs("show", new, "--reviewed", "--by", "task", "--json").json

    # a: 1 and 0, b: 0.5, c: 1.
    assert [shown[key] for key in ("mean_reward", "episodes", "scored", "errors", "tasks")] == [0.625, 4, 4, 0, 3]
    assert [(item["value"], item["mean"]) for item in shown["slices"]] == [("a", 0.5), ("b", 0.5), ("c", 1)]
    assert (shown["corrections"], shown["common_errors"]) == ({"rewards": 2, "excluded_tasks": 1}, [])
    assert summarize(registry, new, reviewed=True, where="reward=1").episodes == 2
    assert summarize(registry, other, reviewed=True).episodes == 1
    changed = place.runs("compare", base, new, "--reviewed", "--json").json
    assert (changed["tasks"], changed["delta"], changed["unpaired"]) == (3, 0, [])
    board = place.runs("leaderboard", "-e", "exp", "--reviewed", "--json").json
    assert [(entry["rank"], entry["mean"]) for entry in board["models"]] == [(1, 2 / 3), (1, 2 / 3)]
    assert gate_mean(registry, new, fail_under=0.6, reviewed=True).mean == 0.625

    plain = summarize(registry, new), compare(registry, base, new), leaderboard(registry, "exp")
    assert (plain[0].mean_reward, plain[1].delta, plain[2].models[1].mean) == (0.25, -1 / 3, 1 / 3)
    hint = "Corrections exist, which these figures ignore: 2 corrected grades and 1 excluded task."
    assert all(f"{hint} --reviewed applies them." in result.notes for result in plain)
    registry.exclude("broken", remove=True)
    assert summarize(registry, new, reviewed=True).mean_reward == 0.5


def test_the_newest_label_slices_and_filters(registry, record):
    run = record(registry, [[1], [0], [0.5], [0.25]])
    first, second, third, _ = (episode.id for episode in registry.episodes(run))
    for episode, value in ((first, "no"), (first, "yes"), (second, "no"), (third, "yes")):
        registry.label(episode, {"cheated": value})
    registry.label(third, remove=["cheated"])
    slices = summarize(registry, run, by="label.cheated").slices
    assert [(item.value, item.mean) for item in slices] == [("no", 0), ("yes", 1), (None, 0.375)]
    assert summarize(registry, run, where="label.cheated!=yes").mean_reward == 0.25
    note = "label.cheated is model-labelled, in whole or in part."
    assert note not in summarize(registry, run, by="label.cheated").notes
    scanned = {"episode_id": third, "name": "cheated", "value": "no", "author": "judge", "author_kind": "model"}
    add_labels(registry.store, [scanned])
    assert note in summarize(registry, run, by="label.cheated").notes


def test_the_leaderboard_says_when_a_rescore_hides_corrected_grades(memory, record):
    parent = record(memory, [[0], [0]])
    memory.label(memory.episodes(parent)[0].id, {"reward": 1})
    record(memory, [[0], [0]], rescores=parent)
    assert any("left out have 1 corrected grade" in note for note in leaderboard(memory, "exp", reviewed=True).notes)


@pytest.mark.unmigrated
def test_a_store_of_format_1_is_analysed_after_its_upgrade(place):
    lay_out(place, "1")
    place.runs("db", "upgrade")

    with place.open() as registry:
        for row in registry.list_runs():
            run = row["id"]
            assert sum(item.episodes for item in summarize(registry, run, by="model").slices) == row["episodes"]
            whole = summarize(registry, run, where="task!=none of them").to_dict()
            assert all(whole[key] == row[key] for key in whole.keys() & row.keys())
            assert compare(registry, run, run, by="env", pair_by="task").delta == 0
            assert leaderboard(registry, row["experiment"]).models
            assert run_version(registry, run)
            for options in ({"by": "step"}, {"reviewed": True}):
                assert summarize(registry, run, **options).episodes == row["episodes"]


def test_an_excluded_tasks_id_stays_text(registry, record):
    odd = ["it's", "100%s %(x)s", "back\\slash", ":name ?", "__[POSTCOMPILE_x]"]
    run = record(registry, {"kept": [1]} | {name: [0] for name in odd})
    for name in odd:
        registry.exclude(name)
    assert summarize(registry, run, reviewed=True).mean_reward == 1
