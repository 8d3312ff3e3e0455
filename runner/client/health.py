"""Decide when failed calls mean that an endpoint is unusable, so that the run should stop."""

import re
from dataclasses import dataclass

from ...registry.wires import ModelError
from ..config.vendors import OPENAI, Vendor
from ..scheduling.engine import Halt

_BAD_KEY = re.compile(r"(?i)API key (not valid|expired)|(incorrect|invalid) (API key|x-api-key)")
_STREAK_BEFORE_ANY_ANSWER = 3
_STREAK_AFTER_AN_ANSWER = 10


@dataclass
class Health:
    """Watches the calls to one model at one endpoint, once their retries are spent."""

    model: str
    url: str
    key_variable: str | None
    vendor: Vendor
    has_answered: bool = False
    _streak: int = 0

    def succeeded(self) -> None:
        self.has_answered, self._streak = True, 0

    def failed(self, error: ModelError) -> Halt | None:
        """Note a failed call, and return the reason to stop the run if there is one."""
        said = str(error).rstrip(".")
        key = f"Check the key in {self.key_variable}." if self.key_variable else "Name a key's variable with -k."
        if error.status == 401 or (error.status == 400 and _BAD_KEY.search(error.message)):
            return Halt(f"{self.url} refused the API key ({said}). {key}", affects_every_model=True)
        if error.is_out_of_credit:
            return Halt(f"The account at {self.url} is out of credit ({said}).", affects_every_model=True)
        is_unreachable = error.kind == "ConnectionError"
        # 403 is also how some gateways refuse one prompt, so it takes several in a row.
        if not is_unreachable and error.status not in (403, 404, 405):
            self._streak = 0
            return None
        self._streak += 1
        enough = _STREAK_AFTER_AN_ANSWER if self.has_answered else 1 if is_unreachable else _STREAK_BEFORE_ANY_ANSWER
        if self._streak < enough:
            return None
        if is_unreachable:
            advice = "Check that the server is running, and the address in -b."
            return Halt(f"Could not reach {self.url} ({said}). {advice}", affects_every_model=True)
        if error.status == 403:
            return Halt(f"{self.url} denies access to {self.model} ({said}). {key}")
        address = "and that -b ends in /v1 if it should" if self.vendor == OPENAI else "and -b"
        return Halt(f"{self.url} does not serve {self.model} ({said}). Check -m, --api, {address}.")

    def limited(self, error: ModelError, waited: float, asked: float) -> Halt:
        """The reason to stop for a rate limit that is too long to wait out."""
        how = f"asks for a wait of {asked / 60:,.0f}" if asked > waited else f"has lasted {waited / 60:.0f}"
        said = str(error).rstrip(".")
        return Halt(f"The rate limit of {self.model} at {self.url} {how} minutes ({said}). Resume when it has passed.")
