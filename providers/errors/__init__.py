"""The error tree. Only a FailoverableException moves a request to the next target by default.

GatewayError
├── FailoverableException
│   ├── RateLimitedException
│   ├── ProviderOverloadedException
│   ├── ProviderConnectionException ── ProviderTimeoutException
│   ├── InsufficientCreditsException ── ClientBudgetException
│   ├── ProviderAuthException
│   ├── ModelUnavailableException
│   └── InvalidResponseException
│       ├── EmbeddingsCountMismatchException
│       └── NoAnswerException ── MissingCallException
├── BadRequestException ── UntranslatableException
├── ContextOverflowException
├── ContentFilterException ── StopOrderException
├── StreamErrorException
├── GatewayBusyException ── NoLocalAddressException
├── StoppedException ── LostRaceException
└── DependencyError
"""

import math
import re
from typing import Any, Literal

from msgspec import Struct

# How far a failure reaches. It harms nothing outside its scope.
Scope = Literal[
    "request",
    "key",  # one key at one model
    "target",  # one model at the provider
    "account",  # all that the key is used for
    "route",  # one model, for the route whose patience it exceeded
    "streams",  # the same, for streams alone
    "replica",  # one model, from this machine: its network or proxy may be at fault
]

_VARYING = re.compile(r"[\w-]*\d[\w-]*")


class Receipt(Struct, frozen=True):
    """What a provider's reply headers say of a call."""

    request_id: str | None
    rate_limits: dict[str, str]


class GatewayError(Exception):
    """`reason` is in our words and safe to log. `said` is the provider's text, which can quote the prompt."""

    category = "internal"
    seconds_to_clear: float = math.inf  # roughly; of several failures, a client is told the soonest to clear
    http_status = 500
    is_retryable = False
    scope: Scope = "request"
    is_unclear = False  # this one request may have caused it, or the target may fail every request so

    def __init__(
        self,
        reason: str,
        *,
        said: str = "",
        provider_status: int | None = None,
        http_status: int | None = None,
        code: str | None = None,
        param: str | None = None,
        retry_after: float | None = None,
        scope: Scope | None = None,
        is_unclear: bool = False,
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.said = said
        self.provider_status = provider_status
        self.http_status = http_status or self.http_status
        self.code = code
        self.param = param
        self.retry_after = retry_after
        self.scope = scope or self.scope
        self.hint = ""  # the provider's text without any word that could be part of a key
        self.receipt: Receipt | None = None
        self.may_have_run = True  # false once it is sure that the provider did no work on the call
        self.is_unclear = is_unclear or self.is_unclear

    @property
    def message(self) -> str:
        return self.said or self.reason

    @property
    def is_rate_limit(self) -> bool:
        """A 429 is one even when its text speaks of overload."""
        return self.category == "rate_limit" or (self.provider_status == 429 and self.is_retryable)

    def is_like(self, other: "GatewayError") -> bool:
        """Any two server errors are alike. Two refusals must have the same words, but for ids, times and counts."""
        if self.is_retryable or other.is_retryable:
            return self.category == other.category
        ours, theirs = ((one.provider_status, one.code, _VARYING.sub("", one.said)) for one in (self, other))
        return ours == theirs

    def forget_frames(self) -> None:
        """A kept error's traceback would hold its request's body until the garbage collector next runs."""
        if self.__cause__:  # aiohttp keeps the error of a broken body in its reader, to which the frames lead back
            self.__cause__.__traceback__ = None
        self.__traceback__ = self.__cause__ = self.__context__ = None


class FailoverableException(GatewayError):
    http_status = 502
    is_retryable = True
    scope: Scope = "target"

    @property
    def message(self) -> str:
        return f"{self.reason}: {self.said}" if self.said else self.reason


class RateLimitedException(FailoverableException):
    """A 429, or a rate limit under another status."""

    category = "rate_limit"
    seconds_to_clear = 5
    http_status = 429
    scope: Scope = "key"


class ProviderOverloadedException(FailoverableException):
    """A 5xx, or an error inside a 200."""

    category = "overloaded"
    seconds_to_clear = 15
    http_status = 503


class ProviderConnectionException(FailoverableException):
    """DNS or TLS failed, the connection was refused or reset, or the reply was a redirect."""

    category = "connection"
    seconds_to_clear = 25
    scope: Scope = "replica"


class ProviderTimeoutException(ProviderConnectionException):
    """A time limit passed, or a hedge answered first."""

    category = "timeout"
    seconds_to_clear = 20
    http_status = 504
    scope: Scope = "route"


class InsufficientCreditsException(FailoverableException):
    """The provider account has no credit."""

    category = "billing"
    seconds_to_clear = 2e6
    is_retryable = False
    scope: Scope = "account"


class ClientBudgetException(InsufficientCreditsException):
    """The client has spent its budget. The status and the code are those of OpenAI for a spent quota."""

    http_status = 429

    def __init__(self, reason: str) -> None:
        super().__init__(reason, code="insufficient_quota", scope="request")


class ProviderAuthException(FailoverableException):
    """The provider rejected the gateway's key."""

    category = "auth"
    seconds_to_clear = 3e6
    is_retryable = False
    scope: Scope = "account"


class ModelUnavailableException(FailoverableException):
    """The model is retired or unknown at that provider."""

    category = "model_unavailable"
    seconds_to_clear = 4e6
    is_retryable = False


class InvalidResponseException(FailoverableException):
    """A 200 that is cut short, malformed or not an answer."""

    category = "invalid_response"
    seconds_to_clear = 30
    is_unclear = True


class EmbeddingsCountMismatchException(InvalidResponseException):
    pass


class NoAnswerException(InvalidResponseException):
    """A reply that ended well, and is not what was asked for. No other target can carry on from its text."""

    def __init__(self, reason: str, *, is_doubtful: bool = False, **details: Any) -> None:
        super().__init__(reason, provider_status=200, **details)
        self.is_doubtful = is_doubtful  # a client that has its text already may be content with it


class MissingCallException(NoAnswerException):
    """Another target can still add the tool call to its text."""


class BadRequestException(GatewayError):
    """The request is invalid."""

    category = "invalid_request"
    http_status = 400


class UntranslatableException(BadRequestException):
    """One target cannot express the request. It is skipped without a call."""


class ContextOverflowException(GatewayError):
    """The prompt is too long."""

    category = "context_overflow"
    seconds_to_clear = 1e6
    http_status = 400


class ContentFilterException(GatewayError):
    """The provider refused the content."""

    category = "content_filter"
    seconds_to_clear = 1e6
    http_status = 400


class StopOrderException(ContentFilterException):
    """The provider's safety system has stopped the workflow. No setting lets another target carry it on."""

    http_status = 403


class StreamErrorException(GatewayError):
    """A stream broke after the client had seen output."""

    category = "stream_error"
    http_status = 502
    is_retryable = True


class GatewayBusyException(GatewayError):
    """The gateway itself is short of something. No provider is at fault."""

    category = "busy"
    http_status = 503
    is_retryable = True

    def __init__(self, reason: str) -> None:
        super().__init__(reason, code="gateway_busy", retry_after=1)


class NoLocalAddressException(GatewayBusyException):
    """Ports run out for each destination by itself, so the next target may still be within reach."""


class StoppedException(GatewayError):
    """The client left, so its status is only logged."""

    category = "stopped"
    http_status = 499


class LostRaceException(StoppedException):
    def __init__(self, *, head_start: float) -> None:
        super().__init__("another target answered first")
        self.head_start = head_start  # in seconds; negative for a hedge that lost


class DependencyError(GatewayError):
    def __init__(self, feature: str, extra: str) -> None:
        fix = (
            f"Repeat your install command with llm-failover-gateway[{extra}] as the package, keeping any other extras"
            " (uv tool install --force, pipx install --force or pip install)"
        )
        super().__init__(f"DependencyError: {feature} needs the '{extra}' extra. {fix}")


FAILOVERABLE: tuple[type[GatewayError], ...] = (
    RateLimitedException,
    ProviderOverloadedException,
    ProviderConnectionException,
    ProviderTimeoutException,
    InsufficientCreditsException,
    ProviderAuthException,
    ModelUnavailableException,
    InvalidResponseException,
)
# What one target says of a request, which another target may take.
REFUSALS = (BadRequestException, ContextOverflowException)
_STAYING: tuple[type[GatewayError], ...] = (BadRequestException, ContextOverflowException, ContentFilterException)
BY_CATEGORY = {kind.category: kind for kind in FAILOVERABLE + _STAYING}
