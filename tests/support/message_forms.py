"""One conversation in each provider's form: a question with an image, a thought, a tool call, its result, an answer."""

import base64

from .viewer import png

PNG = png(2)
BASE64 = base64.b64encode(PNG).decode()
URL = f"data:image/png;base64,{BASE64}"
ASKED, THOUGHT, SAID, RESULT, ANSWER = "Weather here?", "Pondering.", "Looking.", "Drizzle.", "Take a coat."
INPUT, ARGUMENTS = {"city": "Oslo"}, '{"city":"Oslo"}'


def turn(role, *content, **fields):
    return {"role": role, "content": list(content), **fields}


def text(said, kind="text"):
    return {"type": kind, "text": said}


def image_block(data):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


def chat(reply, result=None):
    return [
        turn("user", text(ASKED), {"type": "image_url", "image_url": {"url": URL}}),
        {"role": "assistant", "content": SAID} | reply,
        result or {"role": "tool", "tool_call_id": "c", "content": RESULT},
        {"role": "assistant", "content": ANSWER},
    ]


def in_key(key, messages):
    return [{"role": message["role"], key: message["content"]} for message in messages]


FUNCTION = {"name": "forecast", "arguments": ARGUMENTS}
CALLS = {"tool_calls": [{"id": "c", "type": "function", "function": FUNCTION}]}
DETAILS = [{"type": "reasoning.text", "text": THOUGHT}]
THINKING = {"type": "thinking", "thinking": THOUGHT, "signature": "c2ln"}
TOOL_USE = {"type": "tool_use", "id": "c", "name": "forecast", "input": INPUT}
GEMINI = [
    turn("user", {"text": ASKED}, {"inlineData": {"mimeType": "image/png", "data": BASE64}}),
    turn(
        "model",
        {"text": THOUGHT, "thought": True},
        {"text": SAID},
        {"functionCall": {"name": "forecast", "args": INPUT}, "thoughtSignature": "c2ln"},
    ),
    turn("user", {"functionResponse": {"name": "forecast", "response": RESULT}}),
    turn("model", {"text": ANSWER}),
]
OTEL = [
    turn(
        "user",
        {"type": "text", "content": ASKED},
        {"type": "blob", "modality": "image", "mime_type": "image/png", "content": BASE64},
    ),
    turn(
        "assistant",
        {"type": "reasoning", "content": THOUGHT},
        {"type": "text", "content": SAID},
        {"type": "tool_call", "id": "c", "name": "forecast", "arguments": INPUT},
    ),
    turn("tool", {"type": "tool_call_response", "id": "c", "response": RESULT}),
    turn("assistant", {"type": "text", "content": ANSWER}),
]

FORMS = {
    "chat": chat(CALLS | {"reasoning_content": THOUGHT}),
    "chat with details": chat(CALLS | {"reasoning_details": DETAILS}),
    "chat with both": chat(CALLS | {"reasoning": THOUGHT, "reasoning_details": DETAILS}),
    "chat with function_call": chat(
        {"function_call": FUNCTION, "reasoning": THOUGHT}, {"role": "function", "name": "forecast", "content": RESULT}
    ),
    "chat with calls twice": chat(CALLS | {"content": [THINKING, text(SAID), TOOL_USE]}),
    "mistral": chat(CALLS | {"content": [{"type": "thinking", "thinking": [text(THOUGHT)]}, text(SAID)]}),
    "responses": [
        turn("user", text(ASKED, "input_text"), {"type": "input_image", "image_url": URL}),
        turn(
            "assistant",
            {"type": "reasoning", "id": "rs", "summary": [text(THOUGHT, "summary_text")]},
            {"type": "message", "role": "assistant", "content": [text(SAID, "output_text")]},
            {"type": "function_call", "id": "fc", "call_id": "c", **FUNCTION},
        ),
        turn("tool", {"type": "function_call_output", "call_id": "c", "output": RESULT}),
        turn("assistant", text(ANSWER, "output_text")),
    ],
    "anthropic": [
        turn(
            "user",
            text(ASKED),
            image_block(BASE64),
        ),
        turn("assistant", THINKING, text(SAID), TOOL_USE),
        turn("user", {"type": "tool_result", "tool_use_id": "c", "content": [text(RESULT)]}),
        turn("assistant", text(ANSWER)),
    ],
    "gemini": GEMINI,
    "gemini with parts": in_key("parts", GEMINI),
    "gemini in python": [
        turn("user", {"text": ASKED}, {"inline_data": {"mime_type": "image/png", "data": PNG}, "text": None}),
        turn(
            "model",
            {"text": THOUGHT, "thought": True},
            {"text": SAID, "function_call": None},
            {"text": None, "function_call": {"id": None, "name": "forecast", "args": INPUT}},
        ),
        turn("user", {"function_response": {"name": "forecast", "response": RESULT}}),
        turn("model", {"text": ANSWER}),
    ],
    "bedrock": [
        turn("user", {"text": ASKED}, {"image": {"format": "png", "source": {"bytes": PNG}}}),
        turn(
            "assistant",
            {"reasoningContent": {"reasoningText": {"text": THOUGHT, "signature": "c2ln"}}},
            {"text": SAID},
            {"toolUse": {"toolUseId": "c", "name": "forecast", "input": INPUT}},
        ),
        turn("user", {"toolResult": {"toolUseId": "c", "content": [{"text": RESULT}], "status": "success"}}),
        turn("assistant", {"text": ANSWER}),
    ],
    "ai sdk": [
        turn("user", text(ASKED), {"type": "file", "mediaType": "image/png", "data": BASE64}),
        turn(
            "assistant",
            text(THOUGHT, "reasoning"),
            text(SAID),
            {"type": "tool-call", "toolCallId": "c", "toolName": "forecast", "input": INPUT},
        ),
        turn("tool", {"type": "tool-result", "toolCallId": "c", "output": {"type": "text", "value": RESULT}}),
        turn("assistant", text(ANSWER)),
    ],
    "inspect": [
        turn("user", text(ASKED), {"type": "image", "image": URL}),
        *chat(
            {
                "content": [
                    {"type": "reasoning", "reasoning": "c2ln", "summary": THOUGHT, "redacted": True},
                    text(SAID),
                ],
                "tool_calls": [{"id": "c", "function": "forecast", "arguments": INPUT, "type": "function"}],
            }
        )[1:],
    ],
    "otel": OTEL,
    "otel with parts": in_key("parts", OTEL),
}
