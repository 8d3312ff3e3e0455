"""Inspect's chat messages in our shape."""

from typing import Any

from ....layout.values import as_dict, as_list

Fields = dict[str, Any]
_KEPT = ("metadata", "internal")


def resolved(value: Any, attachments: dict[str, str]) -> Any:
    """Put back the long texts and the images that a sample holds only once."""
    if not attachments:
        return value
    if isinstance(value, str):
        is_reference = value.startswith(("attachment://", "tc://"))
        return attachments.get(value.partition("://")[2], value) if is_reference else value
    if items := as_list(value):
        return [resolved(item, attachments) for item in items]
    return {key: resolved(item, attachments) for key, item in as_dict(value).items()} or value


def _part(part: Fields) -> Fields:
    if part["type"] == "image":
        detail = {"detail": part["detail"]} if part.get("detail", "auto") != "auto" else {}
        return {"type": "image_url", "image_url": {"url": part["image"]} | detail}
    return {name: value for name, value in part.items() if value is not None and name != "refusal"}


def _tool_call(call: Fields) -> Fields:
    fields = {"id": call.get("id"), "name": call.get("function"), "arguments": call.get("arguments")}
    return fields | {"parse_error": call.get("parse_error")}


def message(given: Fields) -> Fields:
    """Convert a message whose attachments are resolved."""
    role, content = given["role"], given["content"]
    fields, extra = {"role": role, "content": content}, {name: given[name] for name in _KEPT if given.get(name)}
    reasoning = given.get("reasoning")
    if not isinstance(content, str):
        thoughts = [part for part in content if part["type"] == "reasoning"]
        # What is redacted is a provider's ciphertext.
        texts = [(not part.get("redacted") and part["reasoning"]) or part.get("summary") for part in thoughts]
        reasoning = "\n".join(filter(None, texts)) or reasoning
        if any(part.get("refusal") for part in content):
            extra["refusal"] = True
        parts = [_part(part) for part in content if part["type"] != "reasoning"]
        is_plain = all(part.keys() == {"type", "text"} for part in parts)
        fields["content"] = "\n".join(part["text"] for part in parts) if is_plain else parts
    if reasoning:
        fields["reasoning"] = reasoning
    if calls := given.get("tool_calls"):
        fields["tool_calls"] = list(map(_tool_call, calls))
    if role == "tool":
        fields |= {"tool_call_id": given.get("tool_call_id"), "name": given.get("function")}
        if error := as_dict(given.get("error")).get("message") or given.get("tool_error"):
            # The model is shown the error in place of the result.
            extra |= {"is_error": True} | ({"result": fields["content"]} if fields["content"] else {})
            fields["content"] = f"Error: {error}"
    return fields | {"extra": extra} if extra else fields


def said(fields: Fields) -> str:
    """Return a key that two copies of a converted message share."""
    return repr([fields["role"], fields["content"], fields.get("tool_calls"), fields.get("tool_call_id")])
