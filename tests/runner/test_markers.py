"""No score rests on the marker of a secret. Every secret here is made up."""

import pytest

from runreg.runner import Task, Taskset, rescore, reward, scorers
from runreg.runner.scheduling.recorder import Recorder

MARKERS = ["[redacted]", "[redacted-2]", "[redacted-abcdefghijkl]"]


@pytest.mark.parametrize("marker", MARKERS)
@pytest.mark.parametrize("scorer", scorers.NAMES)
def test_no_scorer_passes_on_a_marker(scorer, marker):
    for reply in (marker, f"The answer is {marker}."):
        for answer in (marker, [marker], f"The answer is {marker}."):
            assert scorers.SCORERS[scorer](reply, answer) == 0
            assert scorers.grade(scorer, reply, scorers.Question(answer), r"(\[.*\])").score == 0


def test_the_text_of_a_marker_is_no_answer_and_the_text_beside_it_is():
    assert scorers.includes("It is [redacted].", "redacted") == 0
    assert scorers.numeric("It is [redacted-2].", "-2") == 0
    assert scorers.regex("[redacted]", ".+") == 0
    assert scorers.exact("4 [redacted]", "4") == 0
    assert scorers.includes("Paris, says [redacted]", ["[redacted]", "Paris"]) == 1


def test_a_judge_is_not_asked_to_compare_markers(run_eval, server, tmp_path):
    (tmp_path / "quiz.csv").write_text("question,answer\n[redacted],[redacted]\n")
    server.answer = lambda _: "[redacted]\nVERDICT: CORRECT"
    _, (episode,) = run_eval("quiz.csv", scorer="judge", judge_model="j")
    assert (episode.reward, len(server.requests)) == (0, 1)
    assert "redacted" not in scorers.judge_prompt("Which?", "[redacted]", "[redacted]")


A, B = "correct-horse-battery-staple", "tr0ub4dor-and-three-more"


class Guess(Taskset):
    @reward
    def correct(self, rollout):
        return rollout.reply == rollout.task.answer


@pytest.mark.parametrize("settings", [{"scorer": "exact"}, {"scorer": "final"}, {"taskset": Guess}])
def test_a_rescore_keeps_the_scores_that_a_secret_decided(registry, caplog, settings):
    played = {
        "wrong": (A, B, 0),
        "swapped": (B, A, 0),
        "right": (A, A, 1),
        "old": ("[redacted]", "[redacted]", 0),
        "unscored": (A, A, None),
        "plain": ("4", "4", 0),
    }
    with registry.start_run("e", model="m", config={"passwords": [A, B]}) as run:
        for name, (answer, reply, score) in played.items():
            messages = [{"role": "user", "content": name}, {"role": "assistant", "content": reply}]
            task = {"id": name, "prompt": name, "answer": answer}
            run.record({"messages": messages, "rewards": {"correct": score}}, task=task)

    again = rescore(run.id, registry=registry, **settings)

    rewards = {episode.task.id: episode.reward for episode in registry.episodes(again.id)}
    assert rewards == {name: score for name, (_, _, score) in played.items()} | {"plain": 1}
    assert "5 of the episodes keep the scores" in caplog.text


class ManyTraces(Taskset):
    def tasks(self):
        return [Task(prompt="Hello")]

    async def run(self, task, agents):
        for _ in range(30):
            await agents.agent.run(task)


def test_a_step_of_an_open_episode_saves_only_the_traces_that_grew(run_eval, monkeypatch):
    parts, save_event = [], Recorder.save_event

    async def counting(self, episode, adds, trace):
        parts.extend(adds.traces)
        await save_event(self, episode, adds, trace)

    monkeypatch.setattr(Recorder, "save_event", counting)
    _, (episode,) = run_eval(ManyTraces)
    assert len(episode.traces) == 30
    assert 29 <= len(parts) <= 60
