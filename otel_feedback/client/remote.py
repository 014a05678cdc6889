"""A server as the clients see it: requests, retries, and answers turned into values or errors."""

import os
import re
import ssl
from collections.abc import Mapping
from itertools import count
from typing import Any

import httpx
import msgspec

from otel_feedback import errors
from otel_feedback.client.steps import Pause, Plan, Send
from otel_feedback.model.responses import Failure, Issue
from otel_feedback.retry import backoff_s, parse_retry_after

PREFIX = "/api/observability"
OTLP_PREFIX = "/v1/"  # beside it, not below
LONGEST_WAIT_S = 30

_ERRORS: dict[int, type[errors.FeedbackError]] = {
    401: errors.Unauthenticated,
    403: errors.Forbidden,
    404: errors.NotFound,
    409: errors.Conflict,
    413: errors.TooLarge,
    415: errors.UnsupportedMedia,
    **dict.fromkeys((408, 429, 502, 503, 504), errors.Unavailable),
}


class Remote:
    def __init__(self, url: str, key: str | None, project_id: str | None, timeout_s: float, retries: int) -> None:
        self.url = _root(url)
        self.name = f"{self.url.scheme}://{self.url.netloc.decode()}"  # without any password
        self.is_mastra = project_id is not None or self.url.host.endswith(".mastra.ai")
        self._retries, self._timeout = retries, httpx.Timeout(timeout_s).as_dict()
        self._headers = {"user-agent": "otel-feedback", "accept-encoding": "gzip"}
        if key:
            self._headers["authorization"] = f"Bearer {_header_text(key, 'key')}"
        if project_id:
            self._headers["x-mastra-project-id"] = _header_text(project_id, "project id")

    def tls(self, ca_file: str | os.PathLike[str] | None) -> ssl.SSLContext:
        if self.url.scheme == "http":
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # never used, and loading the roots is slow
        try:
            return ssl.create_default_context(cafile=ca_file) if ca_file else httpx.create_ssl_context()
        except OSError as error:
            raise errors.ConfigError(f"cannot load the CA file {ca_file}: {error}") from None

    def call(
        self,
        method: str,
        path: str,
        kind: Any = Any,
        body: object = None,
        params: Mapping[str, Any] | None = None,
        *,
        retry: bool = True,
    ) -> Plan[Any]:
        """The JSON answer, read as `kind`."""
        response = yield from self.send(method, path, body, params, retry=retry)
        try:
            return msgspec.json.decode(response.content, type=kind)
        except msgspec.DecodeError as error:
            raise errors.FeedbackError(f"{self.name} did not answer as a feedback server does: {error}") from None

    def send(
        self,
        method: str,
        path: str,
        body: object = None,
        params: Mapping[str, Any] | None = None,
        *,
        retry: bool = True,
        stream: bool = False,
    ) -> Plan[httpx.Response]:
        """The successful response. Every attempt sends the same bytes."""
        request, failures = self._request(method, path, body, params), count(1)
        while True:
            asked_s = None
            try:
                response: httpx.Response = yield Send(request, stream)
            except httpx.HTTPError as cause:
                error = self._unreachable(cause)
            else:
                if response.is_success:
                    return response
                error, asked_s = self._refusal(response), parse_retry_after(response.headers.get("retry-after"))
            failed = next(failures)
            if not (retry and error.retryable) or failed > self._retries or (asked_s or 0) > LONGEST_WAIT_S:
                raise error
            yield Pause(backoff_s(failed, asked_s, first_s=0.2))

    def _request(self, method: str, path: str, body: object, params: Mapping[str, Any] | None) -> httpx.Request:
        root = str(self.url).removesuffix(PREFIX) if path.startswith(OTLP_PREFIX) else self.url
        try:
            return httpx.Request(
                method,
                f"{root}{path}",
                params={name: value for name, value in (params or {}).items() if value is not None} or None,
                headers=self._headers if body is None else self._headers | {"content-type": "application/json"},
                content=None if body is None else msgspec.json.encode(body),
                extensions={"timeout": self._timeout},
            )
        except (TypeError, UnicodeError, httpx.InvalidURL) as error:
            raise errors.InvalidInput(f"this cannot be sent: {error}") from None

    def _unreachable(self, cause: httpx.HTTPError) -> errors.FeedbackError:
        reason = str(cause) or type(cause).__name__
        if "CERTIFICATE_VERIFY_FAILED" in reason:
            return errors.ConfigError(f"the certificate of {self.name} is not trusted; name its CA file ({reason})")
        garbled = isinstance(cause, httpx.RemoteProtocolError | httpx.ReadError)
        hint = "is that its HTTP port, with the right scheme?" if garbled else "is the server running?"
        return errors.Unavailable(f"no answer from {self.name} ({reason}); {hint}")

    def _refusal(self, response: httpx.Response) -> errors.FeedbackError:
        try:
            failure = msgspec.json.decode(response.content, type=Failure)
        except (msgspec.DecodeError, UnicodeError):
            failure = Failure(f"{self.name} answered HTTP {response.status_code} {response.reason_phrase}")
        if response.status_code == 400:
            issue = failure.issues[0] if failure.issues else Issue("", failure.error)
            return errors.InvalidInput(issue.message, issue.field or None)
        error = _ERRORS.get(response.status_code, errors.FeedbackError)(failure.error)
        error.status = response.status_code
        return error


def _root(url: str) -> httpx.URL:
    try:
        root = httpx.URL(url.strip().rstrip("/").removesuffix(PREFIX) + PREFIX)
    except httpx.InvalidURL:
        root = httpx.URL()
    if root.scheme not in ("http", "https") or not root.host or root.query or root.fragment:
        raise errors.ConfigError("the server's URL must look like http://HOST:4318 or https://HOST")
    return root


def _header_text(text: str, name: str) -> str:
    if not re.fullmatch(r"[!-~]+", text := text.strip()):
        raise errors.ConfigError(f"the {name} must be printable ASCII without spaces")
    return text
