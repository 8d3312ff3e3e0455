"""Make a copy of an OpenAI or Anthropic client that has its calls recorded."""

import sys
from typing import TypeVar

from ..errors import InputError
from ..records import Agent
from .call_recorder import CallRecorder

Client = TypeVar("Client")


def wrapped(client: Client, recorder: CallRecorder, agent: Agent) -> Client:
    # An SDK that the program has not imported cannot have made the client, and importing one takes most of a second.
    openai = sys.modules.get("openai")
    if openai and isinstance(client, (openai.OpenAI, openai.AsyncOpenAI)):
        from .openai_transport import with_recording_transport

        return with_recording_transport(client, recorder, agent)
    if "anthropic" in sys.modules and hasattr(client, "middleware") and hasattr(client, "copy"):
        from .anthropic_middleware import with_recording_middleware

        return with_recording_middleware(client, recorder, agent)
    raise InputError(f"`wrap` takes a client of the openai or the anthropic package, not {type(client).__name__}.")
