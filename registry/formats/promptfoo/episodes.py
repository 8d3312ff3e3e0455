"""Turn one result into an episode with one trace."""

import json
from collections import Counter
from typing import Any

from ....layout.values import as_dict, as_list, as_text
from ...records import Secrets
from ..foreign import Fields, as_messages, as_number, chat_or_text, digest, json_text, present

SCORE, PASS = "score", "pass"
_ERROR = 2
"""The `failureReason` that is no failed assertion."""


def has_failed(row: Fields) -> bool:
    """Whether there was no reply to grade, or the grading raised. A failed assertion fills in `error` too."""
    return row.get("failureReason") == _ERROR or (bool(row.get("error")) and not row.get("gradingResult"))


def assertions_of(row: Fields) -> list[Fields]:
    """List the assertions' results. Those in a set follow it."""
    grading = as_dict(row.get("gradingResult"))
    return [as_dict(each) for each in as_list(grading.get("componentResults"))] or (
        [grading] if grading.get("assertion") else []
    )


def episode_of(row: Fields, episode_id: str, base_url: str | None, secrets: Secrets) -> Fields:
    response, failed = as_dict(row.get("response")), has_failed(row)
    prompt = chat_or_text(json_text(as_dict(row.get("prompt")).get("raw") or ""))
    messages, calls = as_messages(prompt), list[Fields]()
    if (output := response.get("output")) is not None:
        milliseconds = None if response.get("cached") else row.get("latencyMs")
        call = {"finish_reason": response.get("finishReason"), "seconds": milliseconds and milliseconds / 1000}
        call["source"] = {"base_url": base_url} if base_url else None
        calls.append(call | {"message": len(messages), "usage": _usage(response)})
        messages.append(_reply(output))
    grading = as_dict(row.get("gradingResult"))
    grader_usage = as_dict(grading.get("tokensUsed"))
    info = {"reason": grading.get("reason"), "assertions": list(map(_verdict, assertions_of(row)))}
    source = present(response, "output", "error", "raw", "metadata", "finishReason", "latencyMs", "cost")
    source["metadata"] = present(as_dict(row.get("metadata")) | as_dict(response.get("metadata")), "http")
    trace = {
        "id": digest(episode_id, "trace"),
        "messages": messages,
        "calls": calls,
        "rewards": {} if failed else {SCORE: float(row["score"])},
        "metrics": {} if failed else _metrics(row),
        "error": _error(row, response) if failed else None,
        "info": present(info | {"grader_usage": grader_usage if grader_usage.get("total") else None}),
        "source": secrets.clean_config(present(source)) or None,
    }
    return {"id": episode_id, "task": _task(row) | {"prompt": prompt or None}, "traces": [trace]}


def _task(row: Fields) -> Fields:
    """Name a test by its own content, so that it is one task under every prompt, and in every eval."""
    test = as_dict(row.get("testCase"))
    given = as_dict(test.get("vars") or row.get("vars"))
    variables = {name: value for name, value in given.items() if not name.startswith("_") and name != "sessionId"}
    checks = [[each.get("type"), each.get("value")] for each in map(as_dict, as_list(test.get("assert")))]
    description = as_text(test.get("description"))
    mark = digest(json.dumps([description, variables, checks], sort_keys=True))
    metadata = {name: value for name, value in as_dict(test.get("metadata")).items() if not name.startswith("_")}
    return {
        "id": f"{' '.join((description or 'test').split())[:60]}-{mark[:10]}",
        "hash": f"promptfoo-{mark[:20]}",
        "data": (present({"description": description}) | metadata | variables) or None,
        "source": present({"testIdx": row.get("testIdx")}) or None,
    }


def _reply(output: Any) -> Fields:
    """A reply with tool calls is saved as their list, or as the whole message."""
    message, listed = as_dict(output), as_list(output)
    if listed and all(isinstance(as_dict(call).get("function"), dict) for call in listed):
        return {"role": "assistant", "tool_calls": listed}
    if as_list(message.get("tool_calls")) and "content" in message:
        return message | {"role": "assistant"}
    return {"role": "assistant", "content": json_text(output)}


def _usage(response: Fields) -> Fields | None:
    """A reply from promptfoo's own cache was not paid for, and seldom splits its tokens into prompt and completion."""
    tokens = as_dict(response.get("tokenUsage"))
    usage: Fields = {"cost": 0.0 if response.get("cached") else response.get("cost") or None}
    prompt, completion, details = (
        tokens.get("prompt"),
        tokens.get("completion"),
        as_dict(tokens.get("completionDetails")),
    )
    if prompt or completion:
        reasoning = details.get("reasoning") or None
        if reasoning and prompt and (completion or 0) + prompt + reasoning == tokens.get("total"):  # as from Gemini
            completion = (completion or 0) + reasoning
        usage |= {
            "input_tokens": prompt,
            "output_tokens": completion,
            "reasoning_tokens": reasoning,
            "cached_input_tokens": details.get("cacheReadInputTokens") or None,
            "cache_write_tokens": details.get("cacheCreationInputTokens") or None,
        }
    return present(usage) or None


def _metrics(row: Fields) -> dict[str, float | None]:
    """Name an assertion by its `metric`, else by its type. A name that is taken gets `-2`, `-3`."""
    scores = [(SCORE, None), (PASS, row["success"]), *as_dict(row.get("namedScores")).items()]
    for result in assertions_of(row):
        assertion = _assertion(result)
        if not assertion.get("metric"):
            scores.append((str(assertion.get("type", "assertion")), result.get("score")))
    seen, metrics = Counter[str](), dict[str, float | None]()
    for name, value in scores:
        seen[name] += 1
        if (number := as_number(value)) is not None:
            metrics[name if seen[name] == 1 else f"{name}-{seen[name]}"] = number
    return metrics


def _assertion(result: Fields) -> Fields:
    return as_dict(result.get("assertion") or as_dict(result.get("metadata")).get("assertionSet"))


def _verdict(result: Fields) -> Fields:
    asked = {name: _assertion(result).get(name) for name in ("type", "value", "metric", "weight", "threshold")}
    return present(asked | {name: result.get(name) for name in ("pass", "score", "reason")})


def _error(row: Fields, response: Fields) -> Fields:
    status = as_dict(as_dict(response.get("metadata")).get("http")).get("status")
    return {
        "message": json_text(row.get("error") or response.get("error") or "promptfoo gives no reason."),
        "stage": "model" if response.get("error") or response.get("output") is None else "scoring",
        "status_code": status if isinstance(status, int) and status >= 400 else None,
    }
