"""Requests to Braintrust: retried where that can help, never redirected, and with the key kept out of every error."""

import json
import logging
from contextlib import suppress
from time import sleep
from typing import Any

import httpx2

from ...layout.certificates import trusted_certificates
from ...layout.proxies import proxy_for
from ...layout.retry import Backoff, retry_after
from ..errors import RunregError
from ..records import Secrets

ATTEMPTS = 5
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 120
TIMEOUT_SECONDS = 60

_ADVICE = {
    401: "Check BRAINTRUST_API_KEY.",
    403: "Check that the key may do this, and BRAINTRUST_ORG_NAME.",
    421: "The organization's data lies on another host: set BRAINTRUST_API_URL to the API URL in its settings.",
}
logger = logging.getLogger(__name__)


class BraintrustError(RunregError):
    """Braintrust refused, or could not be reached."""

    def __init__(self, message: str, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        """None if no answer came."""
        self.retry_after = retry_after

    @property
    def is_retryable(self) -> bool:
        return self.status in (None, 408, 429) or (self.status or 0) >= 500

    def adding(self, sentence: str) -> "BraintrustError":
        """Return this error with a sentence appended, which says what it means for the caller's data."""
        return BraintrustError(f"{self} {sentence}", self.status)


class Transport:
    def __init__(self, key: str) -> None:
        self.secrets = Secrets([key])
        self._headers = {"Authorization": f"Bearer {key}", "Accept": "application/json", "User-Agent": "runreg"}
        self._trusted = trusted_certificates()

    def request(self, method: str, url: str, body: bytes | None = None) -> Any:
        """Return the answer's JSON. The request must be safe to repeat, since a lost answer looks like a failure."""
        backoff = Backoff(FIRST_WAIT_SECONDS, max_retries=ATTEMPTS - 1)
        while True:
            try:
                return self._send(method, url, body)
            except BraintrustError as error:
                if not error.is_retryable:
                    raise
                if backoff.is_exhausted:
                    raise error.adding(f"It was tried {ATTEMPTS} times.") from None
                if (wait := backoff.next_pause(error.retry_after)) > LONGEST_WAIT_SECONDS:
                    raise error.adding(f"It asks for a pause of {wait:,.0f} s.") from None
                if wait > 2:
                    logger.warning("%s Trying again in %.0f s.", error, wait)
                sleep(wait)

    def _send(self, method: str, url: str, body: bytes | None) -> Any:
        headers = self._headers | ({"Content-Type": "application/json"} if body else {})
        what = f"{method} {url.partition('?')[0]}"
        try:
            with httpx2.stream(
                method,
                url,
                content=body,
                headers=headers,
                follow_redirects=False,
                proxy=proxy_for(url, use_all_proxy=False),
                trust_env=False,
                verify=self._trusted,
                timeout=TIMEOUT_SECONDS,
            ) as response:
                if not response.is_success:
                    raise self._refused(what, response)
                status, data = response.status_code, response.read()
        # httpx raises the last two for a proxy whose scheme it does not know, or needs another package for.
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, ImportError) as error:
            reason = self._excerpt(str(error) or type(error).__name__)
            raise BraintrustError(f"Braintrust gave no answer to {what}: {reason}.") from None
        try:
            return json.loads(data)
        except (ValueError, RecursionError):
            raise BraintrustError(
                f"The answer to {what} is not JSON. Check that BRAINTRUST_API_URL names Braintrust's API, and "
                "BRAINTRUST_APP_URL its web app.",
                status,
            ) from None

    def _refused(self, what: str, refusal: httpx2.Response) -> BraintrustError:
        status, said, advice = refusal.status_code, "", _ADVICE.get(refusal.status_code, "")
        with suppress(httpx2.HTTPError):  # the status says enough
            said = next(refusal.iter_bytes(2**16), b"").decode(errors="replace")
        if 300 <= status < 400:
            said = f"a redirect to {refusal.headers.get('Location')}"
            advice = "The key follows no redirect. If that host is right, name it in BRAINTRUST_API_URL."
        said = self._excerpt(said)
        message = f"Braintrust answered {status} to {what}{said and ': '}{said}. {advice}".rstrip()
        return BraintrustError(message, status, retry_after(refusal.headers.get))

    def _excerpt(self, text: str) -> str:
        # Cleaned before it is cut, or the start of a key could be left.
        return " ".join(self.secrets.clean_message(text).split())[:300].removesuffix(".")
