"""Turn a document's lines into an episode with one trace."""

from os.path import commonprefix
from typing import Any

from ....layout.values import as_dict, as_list
from ...errors import InputError
from ...records import NO_PARENT
from ..foreign import Fields, as_messages, chat_or_text, json_text, present
from .results import Score, Task
from .samples import has_score, number

_READ = ("doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter", "metrics")


def episode_of(rows: dict[str, Fields], task: Task, group: str | None, reward_scores: list[Score]) -> Fields:
    first = rows[task.filters[0]]
    requests = _requests(first["arguments"])
    if any(isinstance(settings, dict) for settings in requests[0][1:2]):
        prompt, trace = _generation(requests, rows)
    else:
        prompt, trace = _likelihoods(requests, first["resps"])
    metrics = {
        score.name: _value(rows[score.filter], score)
        for score in task.means
        if has_score(rows[score.filter], score.metric)
    }
    reward = next((score.name for score in reward_scores if score.name in metrics), None)
    rewards = {reward: metrics.pop(reward)} if reward else {}
    # What the tool makes its other figures from, such as the pair of texts for BLEU.
    inputs = {
        Score(key, name).name: value
        for name, row in rows.items()
        for key, value in present(row, *_READ).items()
        if Score(key, name) not in task.means and not key.endswith("_hash") and has_score(row, key)
    }
    return {
        "task": {
            "id": f"{task.name}/{first['doc_id']}",
            "prompt": prompt or None,
            "answer": first.get("target"),
            "data": _data(as_dict(first.get("doc")), task.name, group),
            "source": {key: value for key, value in first.items() if key == "doc_id" or key.endswith("_hash")},
        },
        "traces": [trace | {"rewards": rewards, "metrics": metrics, "source": inputs or None}],
    }


def _value(row: Fields, score: Score) -> float | None:
    if (value := number(given := row[score.metric])) is None and given is not None:
        raise InputError(f"The line gives {score.metric} as {given!r:.40}, not as a number. It was left out.")
    return value


def _data(doc: Fields, task: str, group: str | None) -> Fields:
    """Add the document's place in a group. A field of its own under such a name moves aside."""
    if group is None:
        return {"subset": task} | doc
    place = {"subset": task, "group": group}
    return {f"doc_{name}" if name in place else name: value for name, value in doc.items()} | place


def _requests(arguments: Any) -> list[list[Any]]:
    """List each request's arguments. Files hold them as `gen_args_0: {arg_0: ...}`, and the Python API as lists."""
    return [list(as_dict(each).values() or each) for each in as_dict(arguments).values() or arguments]


def _text(context: object) -> str:
    """An API model's chat is saved as JSON text in a list of one."""
    return json_text(parts[0] if len(parts := as_list(context)) == 1 and isinstance(parts[0], str) else context)


def _generation(requests: list[list[Any]], rows: dict[str, Fields]) -> tuple[str | list[Fields], Fields]:
    """Give each request a root of its own, and each of its `repeats` a branch."""
    messages: list[Fields] = []
    for request, replies in zip(requests, next(iter(rows.values()))["resps"], strict=True):
        asked = as_messages(chat_or_text(_text(request[0])))
        if asked and messages:
            asked[0] = asked[0] | {"parent": NO_PARENT}
        messages += asked
        parent = len(messages) - 1 if asked else NO_PARENT
        for reply in as_list(replies) or [replies]:
            branch = {} if parent == len(messages) - 1 else {"parent": parent}
            messages.append({"role": "assistant", "content": json_text(reply), "sampled": True} | branch)
    filtered = {name: as_list(row.get("filtered_resps")) for name, row in rows.items()}
    info = {"filtered": {name: each[0] if len(each) == 1 else each for name, each in filtered.items()}}
    trace = {"messages": messages, "info": info, "agent": {"sampling": requests[0][1]}}
    return chat_or_text(_text(requests[0][0])), trace


def _likelihoods(requests: list[list[Any]], responses: list[Any]) -> tuple[str, Fields]:
    """List what was scored. Among several choices, the likeliest stands as the reply."""
    contexts = [_text(request[0]) for request in requests]
    # Choices may differ in their context, as in WinoGrande. Mutual information adds requests that have none.
    prompt = commonprefix(list(filter(None, contexts)))  # noqa: RUF071 (they are no paths)
    scored: list[Fields] = []
    for context, request, (response, *_) in zip(contexts, requests, responses, strict=True):
        likelihood, is_greedy = [*(as_list(response) or [response]), None][:2]
        entry = {
            "text": context[len(prompt) :] + json_text(request[1]) if len(request) > 1 else None,
            "loglikelihood": number(likelihood),
            "is_greedy": None if is_greedy is None else bool(number(is_greedy)),
            "unconditional": True if prompt and not context else None,
        }
        scored.append(present(entry))
    messages = as_messages(prompt)
    choices = [each for each in scored if "unconditional" not in each and "loglikelihood" in each]
    if len(choices) > 1:
        likeliest = max(choices, key=lambda choice: choice["loglikelihood"])
        messages.append({"role": "assistant", "content": likeliest.get("text", ""), "sampled": False})
    return prompt, {"messages": messages, "info": {"loglikelihoods": scored}}
