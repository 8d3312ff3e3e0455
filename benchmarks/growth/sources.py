"""The standard trace in the formats that runreg imports but does not export."""

import json
from pathlib import Path

from .. import standard

_STARTED = "2026-01-01T00-00-00-000Z"
_USAGE = {"input_tokens": standard.INPUT_TOKENS, "output_tokens": standard.OUTPUT_TOKENS}


def write_verifiers_v0(directory: Path, count: int) -> None:
    directory.mkdir()
    (directory / "metadata.json").write_text(json.dumps({"env_id": standard.EXPERIMENT, "model": standard.MODEL}))
    with (directory / "results.jsonl").open("w") as results:
        for number in range(count):
            sample = standard.sample(0, number)
            asked = [{"role": "system", "content": sample.system}, {"role": "user", "content": sample.question}]
            rollout = {
                "example_id": number,
                "prompt": asked,
                "completion": [{"role": "assistant", "content": sample.answer}],
                "answer": sample.task,
                "reward": sample.scores["reward"],
                "metrics": {name: sample.scores[name] for name in ("format", "style")},
                "token_usage": _USAGE,
            }
            results.write(json.dumps(rollout) + "\n")


def write_stagehand(directory: Path, count: int) -> None:
    run = directory / f"{standard.EXPERIMENT}__{standard.MODEL}__20260101-000000-0123456789abcdef"
    for number in range(count):
        sample = standard.sample(0, number)
        task = {"id": sample.task, "instruction": sample.question}
        labels = {"experiment": standard.EXPERIMENT, "model": standard.MODEL, "task": sample.task, "runId": _STARTED}
        ending = {"finalAnswer": sample.answer, "status": "complete", "usage": _USAGE}
        documents = {
            "trajectory.json": {"task": task, "steps": [], **ending},
            "metadata.json": labels,
            "scores/result.json": {"outcomeSuccess": bool(sample.scores["reward"])},
        }
        leaf = run / sample.task / _STARTED
        (leaf / "scores").mkdir(parents=True)
        for name, document in documents.items():
            (leaf / name).write_text(json.dumps(document))
