"""Large inline images are stored once as blobs, and the message keeps a reference in their place."""

import base64
import mimetypes
import re
from collections.abc import Callable, Iterable
from typing import Any, cast

from .base import Fields
from .episode import Artifact
from .messages import Message

INLINE_LIMIT = 4096
REFERENCE = re.compile(r"runreg-blob:(?P<media_type>image/[\w.+-]+);(?P<form>url|base64),(?P<sha256>[0-9a-f]{64})")
_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,")
_MEDIA_TYPE = re.compile(r"image/[\w.+-]+")
RASTER_TYPES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    "image/avif": re.compile(rb"....ftypavi[fs]", re.DOTALL),
}


def raster_type(data: bytes) -> str | None:
    """By the content, since a name or a recorded media type may lie."""
    return next((name for name, signature in RASTER_TYPES.items() if signature.match(data)), None)


def _map_parts(value: Any, change: Callable[[str, str | None], str], media_type: str | None = None) -> Any:
    if isinstance(value, str):
        return change(value, media_type)
    if isinstance(value, list):
        return [_map_parts(item, change) for item in cast(list[Any], value)]
    if isinstance(value, dict):
        fields = cast(dict[str, Any], value)
        named = str(fields.get("media_type") or fields.get("mediaType") or fields.get("mimeType"))
        beside = named if _MEDIA_TYPE.fullmatch(named) else None
        return {key: item if key == "text" else _map_parts(item, change, beside) for key, item in fields.items()}
    return value


def image_reference(media_type: str, sha256: str, form: str = "url") -> str:
    """What stands for a data URL (`url`), or for bare base64 beside a media type (`base64`)."""
    return f"runreg-blob:{media_type};{form},{sha256}"


def extract_images(messages: Iterable[Fields], put: Callable[[bytes], str]) -> list[Artifact]:
    """Move the large images of messages, in their plain form, into blobs, and return an artifact for each."""
    found: dict[str, Artifact] = {}

    def store(text: str, media_type: str | None) -> str:
        if len(text) <= INLINE_LIMIT:
            return text
        url = _DATA_URL.match(text)
        media_type, encoded = (url[1], text[url.end() :]) if url else (media_type, text)
        if media_type is None:
            return text
        try:
            data = base64.b64decode(encoded, validate=True)
        except ValueError:
            return text
        if base64.b64encode(data).decode() != encoded:  # it would not come back as it came
            return text
        sha256 = put(data)
        name = f"images/{sha256}{mimetypes.guess_extension(media_type) or ''}"
        found[name] = Artifact(name=name, sha256=sha256, bytes=len(data), media_type=media_type)
        return image_reference(media_type, sha256, "url" if url else "base64")

    for message in messages:
        if isinstance(content := message.get("content"), list):
            message["content"] = _map_parts(content, store)
    return list(found.values())


def inline_images(messages: Iterable[Message], get: Callable[[str], bytes]) -> list[Message]:
    """The inverse of `extract_images`: copies of `messages` with their images back in place."""

    def restore(text: str, _: str | None) -> str:
        if not (found := REFERENCE.fullmatch(text)):
            return text
        encoded = base64.b64encode(get(found["sha256"])).decode()
        return f"data:{found['media_type']};base64,{encoded}" if found["form"] == "url" else encoded

    return [
        message.model_copy(update={"content": _map_parts(message.content, restore)})
        if isinstance(message.content, list)
        else message
        for message in messages
    ]
