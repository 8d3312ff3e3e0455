"""Turn a trajectory in the Agent Trajectory Interchange Format into the messages and calls of one trace."""

import base64
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ....layout.values import as_dict, as_list, as_text
from ...errors import InputError
from ...ingest import file_within
from ...records import NO_PARENT, raster_type
from ..foreign import Fields, json_text, present, read_limited, read_object
from .usage import details, details_of_calls, usage

TRAJECTORY = "trajectory.json"
_COUNTS = ("prompt_tokens", "completion_tokens", "cached_tokens", "cost_usd")
_ROLES = {"system": "system", "user": "user", "agent": "assistant"}


class Transcript:
    """A subagent's trajectory and a continuation each start a new root, since the agent's totals cover them."""

    def __init__(self, directory: Path, agent: str, base_url: str | None, note: Callable[[str], None]) -> None:
        self._directory, self._agent, self._base_url, self._note = directory, agent, base_url, note
        self._messages: list[Fields] = []
        self._calls: list[Fields] = []
        self._read: set[object] = set()
        self._totals: Fields = {}

    def read(self) -> Fields:
        """Return the fields of a trace. Empty if the agent wrote no trajectory."""
        if not file_within(self._directory, TRAJECTORY) or (document := self._open(TRAJECTORY)) is None:
            return {}
        self._add(document, is_main=True)
        totals = [self._totals.get(f"total_{name}") for name in _COUNTS]
        agent = as_dict(document.get("agent"))
        return {
            "messages": self._messages,
            "calls": self._calls,
            "tools": agent.get("tool_definitions"),
            "usage": usage(totals, self.details(), self._agent),
            "source": present(
                document | {"agent": present(agent, "tool_definitions")}, "steps", "subagent_trajectories"
            ),
        }

    def details(self) -> Fields:
        """Return the cache writes and the service tier of the whole trajectory, once it has been read."""
        return details_of_calls(self._calls) | details(self._totals.get("extra"))

    def _file(self, reference: str) -> Path | None:
        """Find a file that the trajectory names. An absolute path is that inside the sandbox."""
        try:
            if path := file_within(self._directory, reference.removeprefix("/logs/agent/")):
                return path
            self._note(f"The trajectory names {reference!r}, which is not there.")
        except InputError as error:
            self._note(str(error))
        return None

    def _open(self, reference: str) -> Fields | None:
        if (path := self._file(reference)) is None or path in self._read:
            return None
        self._read.add(path)
        return read_object(path)

    def _add(self, document: Fields, *, is_main: bool) -> None:
        last, model = NO_PARENT, as_dict(document.get("agent")).get("model_name")
        embedded = {each.get("trajectory_id"): each for each in as_list(document.get("subagent_trajectories"))}
        for step in document["steps"]:
            last = self._append(self._message(step), last)
            if step["source"] == "agent" and not step.get("is_copied_context") and step.get("llm_call_count") != 0:
                self._calls.append(self._call(step, model) | {"message": last})
            names = {call.get("tool_call_id"): call.get("function_name") for call in as_list(step.get("tool_calls"))}
            for result in as_list(as_dict(step.get("observation")).get("results")):
                for named in as_list(result.get("subagent_trajectory_ref")):
                    path = as_text(named.get("trajectory_path"))
                    if subagent := embedded.pop(named.get("trajectory_id"), None) or (path and self._open(path)):
                        self._add(subagent, is_main=False)
                if result.get("content") is not None:
                    last = self._append(self._result(result, names), last)
        for subagent in embedded.values():
            self._add(subagent, is_main=False)
        if is_main:
            self._totals = as_dict(document.get("final_metrics"))
        if (path := as_text(document.get("continued_trajectory_ref"))) and (rest := self._open(path)):
            self._add(rest, is_main=is_main)

    def _append(self, message: Fields, parent: int) -> int:
        self._messages.append(message if parent == len(self._messages) - 1 else message | {"parent": parent})
        return len(self._messages) - 1

    def _message(self, step: Fields) -> Fields:
        metrics = as_dict(step.get("metrics"))
        calls = [
            {
                "id": call.get("tool_call_id"),
                "name": call["function_name"],
                "arguments": json_text(call.get("arguments", {})),
            }
            for call in as_list(step.get("tool_calls"))
        ]
        return {
            "role": _ROLES.get(step["source"], step["source"]),
            "content": self._content(step.get("message")),
            "reasoning": step.get("reasoning_content"),
            "tool_calls": calls or None,
            "sampled": not step.get("is_copied_context") if step["source"] == "agent" else None,
            "token_ids": metrics.get("completion_token_ids"),
            "logprobs": metrics.get("logprobs"),
            "extra": step.get("extra") or None,
        }

    def _result(self, result: Fields, names: dict[Any, Any]) -> Fields:
        """A result that names no call answers the step's only one, if it has just one."""
        call = result.get("source_call_id") or (next(iter(names)) if len(names) == 1 else None)
        message = {"content": self._content(result["content"]), "extra": result.get("extra") or None}
        return message | ({"role": "tool", "tool_call_id": call, "name": names.get(call)} if call else {"role": "user"})

    def _content(self, content: Any) -> str | list[Fields] | None:
        if not (parts := as_list(content)):
            return json_text(content) if content else ""
        return [self._image(part) or present(part) for part in parts]

    def _image(self, part: Fields) -> Fields | None:
        if part.get("type") != "image" or not (url := as_text(as_dict(part.get("source")).get("path"))):
            return None
        if not url.startswith(("data:", "http://", "https://")):
            if not (path := self._file(url)) or not (media_type := raster_type(data := read_limited(path))):
                return None
            url = f"data:{media_type};base64,{base64.b64encode(data).decode()}"
        return {"type": "image_url", "image_url": {"url": url}}

    def _call(self, step: Fields, model: object) -> Fields:
        metrics = as_dict(step.get("metrics"))
        kept = {"timestamp": step.get("timestamp"), "reasoning_effort": step.get("reasoning_effort")}
        served = {"served_model": as_text(step.get("model_name")), "base_url": self._base_url}
        return {
            "model": step.get("model_name") or model,
            "usage": usage([metrics.get(name) for name in _COUNTS], details(metrics.get("extra")), self._agent),
            "prompt_token_ids": metrics.get("prompt_token_ids"),
            "source": present(kept | as_dict(metrics.get("extra")) | served) or None,
        }
