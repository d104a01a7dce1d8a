"""The priority file's shape. docs/configuration.md explains each setting.

A setting that may hold a secret has `repr=False`, which also keeps its value out of the description of an edit.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from gateway.config.placeholders import fault_in_header
from gateway.config.values import (
    AnyCase,
    Duration,
    Expiry,
    HeaderText,
    HedgeAfter,
    Labels,
    LongDuration,
    Name,
    OneOrMore,
    Parameters,
    Positive,
    ProviderKey,
    Secret,
    SecretUrl,
    Section,
    Share,
    Timeout,
    Url,
    WebhookUrl,
    Word,
    problem,
)
from providers.errors import DependencyError
from providers.vendors.table import VENDORS

if TYPE_CHECKING:  # a type checker can't read a Literal that is made at run time
    VendorName = str
else:
    VendorName = Literal[tuple(VENDORS)]

Movable = Literal[
    "rate_limit",
    "overloaded",
    "connection",
    "timeout",
    "billing",
    "auth",
    "model_unavailable",
    "invalid_response",
    "context_overflow",
    "content_filter",
]


class ErrorRule(Section):
    category: AnyCase[Literal[Movable, "invalid_request"]]
    status: int | None = Field(default=None, ge=200, le=599)
    phrase: Name | None = None

    @model_validator(mode="after")
    def _matches_something(self) -> Self:
        if not (self.status or self.phrase):
            raise problem("needs a status, a phrase or both")
        return self


class BudgetSettings(Section):
    amount: float = Field(ge=0, allow_inf_nan=False)
    per: AnyCase[Literal["day", "week", "month"]]


class ProviderSettings(Section):
    type: AnyCase[VendorName] | None = None
    preset: Name | None = None
    base_url: Url | None = Field(default=None, repr=False)
    api_key: OneOrMore[ProviderKey] | None = Field(default=None, repr=False)
    headers: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")], HeaderText] = Field(default={}, repr=False)
    enabled: bool = True
    labels: Labels = Field(default_factory=list)
    max_concurrency: Positive | None = None
    test_calls: bool = True
    budget: BudgetSettings | None = None
    errors: OneOrMore[ErrorRule] = Field(default_factory=list)
    ca_file: Name | None = None
    responses: bool | None = None
    prefill: bool | None = None
    stream_usage: bool | None = None
    api_version: Word | None = None
    region: Word | None = None
    profile: Name | None = None
    project: Word | None = None
    location: Word | None = None
    credentials_file: Name | None = None

    @model_validator(mode="after")
    def _headers_hold_real_secrets(self) -> Self:
        for name, value in self.headers.items():
            fault = fault_in_header(name, value)
            if fault:
                raise problem(fault, "headers", name)
        return self


class Price(Section):
    """Per million tokens."""

    input: float = Field(default=0, ge=0, allow_inf_nan=False)
    output: float = Field(default=0, ge=0, allow_inf_nan=False)
    cached_input: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    cache_write: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class TargetSettings(Section):
    provider: Name
    model: Name | None = None
    enabled: bool = True
    priority: int | None = None
    weight: float | None = Field(default=None, gt=0, le=1e9)
    canary: Share | None = None
    price: Price | None = None
    requests_per_minute: Positive | None = None
    tokens_per_minute: Positive | None = None
    timeout: Timeout | None = None
    first_output_timeout: Timeout | None = None
    connect_timeout: Timeout | None = None
    vector_space: Name | None = None
    max_output_tokens: Positive | None = None
    prefill: bool | None = None
    override: Parameters = Field(default_factory=dict, repr=False)
    drop: OneOrMore[Name] = Field(default_factory=list)

    @classmethod
    def from_short_form(cls, value: Any) -> Any:
        if isinstance(value, dict) and [key.lower() for key in value] == ["route"]:  # `route: NAME`, with a space
            [name] = value.values()
            return {"provider": f"route:{name}"}
        if not isinstance(value, str):
            return value
        provider, slash, model = value.partition("/")
        return {"provider": provider.strip(), "model": model.strip() if slash else None}


class RouteDefaults(Section):
    timeout: Timeout | None = None
    first_output_timeout: Timeout | None = None
    connect_timeout: Timeout = 5
    deadline: Timeout | None = None
    max_attempts: Positive = 8
    retries: int = Field(default=0, ge=0, le=100)
    max_retry_after: Duration = 10
    failover_on: OneOrMore[AnyCase[Movable]] = Field(default_factory=lambda: list(get_args(Movable)[:8]))
    also_failover_on: OneOrMore[AnyCase[Movable]] = Field(default_factory=list)
    session_ttl: Duration = 300
    on_stream_break: AnyCase[Literal["auto", "error", "buffer", "continue"]] = "auto"
    max_buffer_mb: float = Field(default=16, gt=0, le=4096)
    hedge_after: HedgeAfter = "auto"
    rehearse: float = Field(default=0, ge=0, le=1)
    vector_space: Name | None = None


class RouteSettings(RouteDefaults):
    targets: OneOrMore[TargetSettings] = Field(min_length=1)
    require: Labels = Field(default_factory=list)

    @classmethod
    def from_short_form(cls, value: Any) -> Any:
        return {"targets": value} if isinstance(value, list | str) else value


class TeamSettings(Section):
    requests_per_minute: Positive | None = None
    tokens_per_minute: Positive | None = None
    budget: BudgetSettings | None = None


class ClientSettings(Section):
    key: OneOrMore[Annotated[Secret, Field(min_length=1)]] = Field(min_length=1, repr=False)
    enabled: bool = True
    expires: Expiry | None = None
    team: Name | None = None
    routes: OneOrMore[Name] | None = None
    require: Labels = Field(default_factory=list)
    requests_per_minute: Positive | None = None
    tokens_per_minute: Positive | None = None
    budget: BudgetSettings | None = None
    may_skip: bool = False
    priority: Literal["normal", "low"] = "normal"

    @classmethod
    def from_short_form(cls, value: Any) -> Any:
        if isinstance(value, dict) and value.get("routes", []) is None:
            raise problem("has no value; list the routes, or remove the line to allow all", "routes")
        return {"key": value} if isinstance(value, str) else value


class ServerSettings(Section):
    host: Name = "127.0.0.1"
    port: int = Field(default=8080, ge=0, le=65535)
    workers: int = Field(default=1, ge=1, le=128)
    admin_key: Secret | None = Field(default=None, repr=False)
    response_id_secret: OneOrMore[Annotated[Secret, Field(min_length=16)]] = Field(default_factory=list, repr=False)
    open: bool = False
    allowed_hosts: OneOrMore[Name] = Field(default_factory=list)
    cors_origins: OneOrMore[Name] = Field(default_factory=list)
    max_body_mb: float = Field(default=64, gt=0, le=4096)
    max_requests: Positive = 10_000
    max_buffered_mb: float = Field(default=512, gt=0)
    client_timeout: Timeout = 30
    drain_delay: Duration = 5
    shutdown_grace: Duration = 30
    state_dir: Annotated[str, Field(min_length=1)] | None = None
    history_ttl: LongDuration = 86_400
    history_mb: float = Field(default=1024, ge=0, le=2**20)


class SharedStateSettings(Section):
    url: SecretUrl = Field(repr=False)
    ca_file: Name | None = None
    prefix: Word = "llm-gateway"

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if not self.url.startswith(("redis://", "rediss://", "unix://")):
            raise problem("should start with redis://, or rediss:// for TLS; Valkey takes the same", "url")
        if self.ca_file and not self.url.startswith("rediss://"):
            raise problem("needs a rediss:// url, or the connection would not be encrypted", "ca_file")
        if not find_spec("redis"):
            raise problem(str(DependencyError("shared_state", "redis")))
        return self


class WebhookSettings(Section):
    url: WebhookUrl = Field(repr=False)

    @classmethod
    def from_short_form(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value


class Settings(Section):
    providers: dict[Annotated[str, Field(pattern=r"^[^/,|\s]{1,64}$")], ProviderSettings] = Field(min_length=1)
    routes: dict[Name, RouteSettings] = Field(default_factory=dict)
    defaults: RouteDefaults = Field(default_factory=RouteDefaults)
    allow_chains: bool = False
    teams: dict[Name, TeamSettings] = Field(default_factory=dict)
    clients: dict[Name, ClientSettings] = Field(default_factory=dict)
    server: ServerSettings = Field(default_factory=ServerSettings)
    shared_state: SharedStateSettings | None = None
    notify: OneOrMore[WebhookSettings] = Field(default_factory=list, repr=False)
