"""What is too large to store is not sent, and a reply is read only so far."""

import gzip
import json

import pytest

from runreg.registry import InputError

from support.model_server import Raw

LIMIT = 2**20


@pytest.mark.parametrize(
    ("row", "flags", "message"),
    [
        ({"notes": "x" * LIMIT}, {}, "line 2: the row is larger than the 1 MiB"),
        ({"question": "x" * (LIMIT // 2)}, {}, "Task 2 of big .* can store 1 MiB"),
        ({"notes": ["é" * (LIMIT // 2)]}, {}, "Task 2 of big"),
        ({"question": "x" * 2000}, {"template": "{{ question }}" * 300}, "Task 2 of big"),
        ({"notes": json.loads("[" * 200 + "]" * 200)}, {}, "line 2: .*nested"),
    ],
)
def test_a_row_that_cannot_be_stored_is_refused_before_any_call(
    run_eval, server, tmp_path, monkeypatch, row, flags, message
):
    for module in ("scheduling.plan", "datafile.tasks"):
        monkeypatch.setattr(f"runreg.runner.{module}.MAX_BYTES", LIMIT)
    small = {"question": "q", "answer": "a"}
    (path := tmp_path / "big.jsonl").write_text(f"{json.dumps(small)}\n{json.dumps(small | row)}\n")
    with pytest.raises(InputError, match=message):
        run_eval(path, **flags)
    assert server.requests == []


@pytest.mark.parametrize(
    ("reply", "flags"),
    [
        ("x" * LIMIT, {}),
        (Raw(200, b": waiting\n\n" * (LIMIT // 8)), {"stream": True}),
        (Raw(200, gzip.compress(b" " * 2 * LIMIT), {"content-encoding": "gzip"}), {}),
        (Raw(500, "x" * 2 * LIMIT), {}),
        (Raw(500, "x" * 2 * LIMIT), {"api": "anthropic"}),
        (Raw(307, "x" * 2 * LIMIT, {"location": "/v1/moved"}), {}),
    ],
    ids=["plain", "streamed", "packed", "error", "anthropic", "redirect"],
)
def test_a_reply_over_the_limit_is_an_error_and_is_not_asked_for_again(run_eval, server, monkeypatch, reply, flags):
    monkeypatch.setattr("runreg.runner.client.connections.MAX_REPLY_BYTES", LIMIT)
    server.answer = lambda request: reply
    _, (episode,) = run_eval("reverse-text", num_tasks=1, num_rollouts=1, **flags)
    assert (episode.status, episode.reward, len(server.requests)) == ("error", None, 1)
    assert (episode.error.type, episode.error.message) == ("TooLarge", "The reply is over the limit of 1 MiB.")
