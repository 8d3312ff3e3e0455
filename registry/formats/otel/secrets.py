"""Take the secrets and the command line out of a span."""

import json
import re
from dataclasses import replace
from typing import Any

from ....layout.values import as_dict
from ...records import Secrets
from ...wires import Json
from .spans import OURS, Span, parsed

_OF_ANY_PROCESS = re.compile(
    r"(^|\.)(process|container)\.(\w+\.)*(command|command_args|command_line|args|argv|title|env|environment\w*)(\.|$)"
)
_OF_A_RESOURCE = re.compile(r"(?i)(^|[._])(command|command_?line|cmd|cmdline|args|argv|arguments|environ)(\.\d+)?$")
_SETTINGS = re.compile(r"(invocation_parameters|model_settings|model_config|headers)$")
"""The attributes that hold settings as JSON."""
_CONNECTION = ("extra_headers", "extra_query", "headers", "api_key")
"""The arguments of a provider's SDK that an instrumentation may copy along with the request."""


def without_command_line(span: Span) -> Span:
    """Drop how a process was started, since a secret in its arguments or its environment may look like anything."""

    def kept(attributes: Json) -> Json:
        return {name: value for name, value in attributes.items() if not _OF_ANY_PROCESS.search(name)}

    return replace(
        span,
        attributes=kept(span.attributes),
        resource={name: value for name, value in kept(span.resource).items() if not _OF_A_RESOURCE.search(name)},
        events=[event | {"attributes": kept(event["attributes"])} for event in span.events],
    )


def without_secrets(span: Span, secrets: Secrets) -> Span:
    """Clean a span's settings as a config is cleaned, and its text as a transcript is."""

    def clean(attributes: Json) -> Json:
        return {name: clean_one(name, value) for name, value in attributes.items()}

    def clean_one(name: str, value: Any) -> Any:
        if name.startswith("exception.") and isinstance(value, str):
            return secrets.clean_message(value)
        if name.startswith(OURS) or name in ("content", "message", "tool_calls"):
            return value
        if span.holds_content(name):
            return clean_request(value)
        if _SETTINGS.search(name) and isinstance(value, str) and (settings := as_dict(parsed(value))):
            # A tool's schema may describe a parameter that is called `password`.
            cleaned = secrets.clean_config({key: item for key, item in settings.items() if key != "tools"}, name)
            return _rewritten(value, settings, cleaned)
        return secrets.clean_config(value, name, in_headers=".header." in name or ".headers." in name)

    def clean_request(value: Any) -> Any:
        if not (isinstance(value, str) and any(f'"{name}"' in value for name in _CONNECTION)):
            return value
        body = as_dict(parsed(value))
        arguments = {name: body[name] for name in _CONNECTION if name in body and "model" in body}
        return _rewritten(value, body, secrets.clean_config(arguments))

    # The command line is cleaned before it is dropped, so that a key found there is known in the messages too.
    cleaned = replace(
        span,
        resource=clean(span.resource),
        attributes=clean(span.attributes),
        error=span.error and secrets.clean_message(span.error),
        events=[event | {"attributes": clean(event["attributes"])} for event in span.events],
    )
    cleaned = without_command_line(cleaned)
    return Span(**secrets.clean_record(vars(cleaned))) if secrets.appear_in(cleaned.to_json()) else cleaned


def _rewritten(text: str, fields: Json, cleaned: Json) -> str:
    """Return the JSON of `fields` with the cleaned ones in their place, or its `text` if no field changed."""
    return text if fields | cleaned == fields else json.dumps(fields | cleaned, ensure_ascii=False)
