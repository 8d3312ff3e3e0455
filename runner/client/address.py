"""Where a model is reached, and with which key."""

import base64
import os
from dataclasses import dataclass
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

from ...layout.errors import InputError
from ...registry.wires import WIRES, Api
from ..config.vendors import ANTHROPIC, OPENAI, vendor_of

BASELINE_PREFIX = "baseline/"
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com", ".openai.azure.us")
_ACCOUNT_HEADERS = {"OPENAI_ORG_ID": "openai-organization", "OPENAI_PROJECT_ID": "openai-project"}


def is_baseline(model: str | None, base_url: str | None) -> bool:
    """Whether the model is one of the built-in rule-based ones. An endpoint's own `baseline/...` is not."""
    return base_url is None and (model or "").startswith(BASELINE_PREFIX)


def provider_of(model: str | None, base_url: str | None, api: Api = "chat") -> str | None:
    if is_baseline(model, base_url):
        return "baseline"
    vendor = vendor_of(api)
    return vendor.name if not base_url or vendor.hosts(base_url) else urlsplit(base_url).hostname


@dataclass(frozen=True)
class Address:
    base_url: str
    key_variable: str | None

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.base_url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise InputError("The base URL must look like http://localhost:8000/v1. Nothing was run.")

    @property
    def label(self) -> str:
        """The URL without a login or a query."""
        parts = urlsplit(self.base_url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @property
    def server(self) -> SplitResult:
        """The URL without the `/v1` that OpenAI's APIs have in it, and Anthropic's adds."""
        parts = urlsplit(self.base_url)
        return parts._replace(path=parts.path.rstrip("/").removesuffix("/v1"))

    def url(self, api: Api) -> str:
        """Where requests go, without a login. The base URL may have the API's path in it already."""
        parts, path = urlsplit(self.base_url), WIRES[api].path
        base = (self.server if api == "anthropic" else parts).path.rstrip("/").removesuffix(path)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2], path=base + path).geturl()

    def key(self, api: Api) -> str | None:
        """Read the key from the environment. None if it is unset and the server may need none."""
        key, vendor = os.environ.get(self.key_variable or "", "").strip(), vendor_of(api)
        if not key.isascii() or not key.isprintable():
            raise InputError(f"The variable {self.key_variable} holds characters that no key has. Nothing was run.")
        if not key and (vendor.hosts(self.base_url) or not self._has_usual_variable):
            raise InputError(
                f"The variable {self.key_variable or vendor.key_variable} is not set, so there is no key for "
                f"{self.label}. Nothing was run. Set it, name another with -k, or name another endpoint with -b."
            )
        return key or None

    @property
    def _has_usual_variable(self) -> bool:
        return self.key_variable in (None, OPENAI.key_variable, ANTHROPIC.key_variable)

    def credentials(self, api: Api, headers: dict[str, str]) -> dict[str, str]:
        """The headers that say who calls, with the user's `headers` laid over them."""
        own = {name.lower(): value for name, value in headers.items()}
        parts, key = urlsplit(self.base_url), self.key(api)
        is_azure = str(parts.hostname).endswith(_AZURE_HOSTS) or "api-version" in parse_qs(parts.query)
        key_header = "x-api-key" if api == "anthropic" else "api-key" if is_azure else None
        usual = {"authorization": f"Bearer {key or 'EMPTY'}"}  # some local servers insist on one
        if key_header in own or (not key and "api-key" in own):
            usual = usual if key and not self._has_usual_variable else {}
        # Gateways read one header or the other. A JSON web token, as Microsoft Entra gives, is no key.
        elif key_header and "authorization" not in own and not (key or "").startswith("eyJ"):
            usual[key_header] = key or "EMPTY"
        if login := parts.netloc.rpartition("@")[0]:
            usual["authorization"] = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
        if self.key_variable == OPENAI.key_variable:
            usual |= {name: os.environ[source] for source, name in _ACCOUNT_HEADERS.items() if os.environ.get(source)}
        return usual | own
