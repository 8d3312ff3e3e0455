"""The makers of the APIs: the endpoint and the key that each API has unless the user names others."""

import os
from typing import NamedTuple
from urllib.parse import urlsplit


class Vendor(NamedTuple):
    name: str
    """Also the name of its SDK."""
    url: str
    url_variable: str
    key_variable: str

    def hosts(self, url: str) -> bool:
        try:
            return urlsplit(url).hostname == urlsplit(self.url).hostname
        except ValueError:
            return False

    def usual_url(self) -> str:
        return (os.environ.get(self.url_variable) or self.url).rstrip("/")


OPENAI = Vendor("openai", "https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY")
ANTHROPIC = Vendor("anthropic", "https://api.anthropic.com", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY")


def vendor_of(api: object) -> Vendor:
    return ANTHROPIC if api == "anthropic" else OPENAI
