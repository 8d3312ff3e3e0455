"""No score rests on the marker of a secret. Every secret here is made up."""

import pytest

from runreg.runner import scorers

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
