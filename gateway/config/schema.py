"""The priority file's shape. Editors show each description, and scripts/reference.py copies it into the manual.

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
    category: AnyCase[Literal[Movable, "invalid_request"]] = Field(
        description="The error category to give a reply that matches."
    )
    status: int | None = Field(default=None, ge=200, le=599, description="The HTTP status to match.")
    phrase: Name | None = Field(default=None, description="The text to match. Give a status, a phrase or both.")

    @model_validator(mode="after")
    def _matches_something(self) -> Self:
        if not (self.status or self.phrase):
            raise problem("needs a status, a phrase or both")
        return self


class BudgetSettings(Section):
    amount: float = Field(ge=0, allow_inf_nan=False, description="The most that may be spent in one period.")
    per: AnyCase[Literal["day", "week", "month"]] = Field(description="The period, in UTC: `day`, `week` or `month`.")


class ProviderSettings(Section):
    type: AnyCase[VendorName] | None = Field(
        default=None,
        description="The API: `openai`, `anthropic`, `azure`, `gemini`, `vertex` or `bedrock`. Needed when there is "
        "no preset.",
    )
    preset: Name | None = Field(
        default=None, description="A known vendor. By default it is found from the provider's name or `base_url`."
    )
    base_url: Url | None = Field(default=None, repr=False, description="The address, as the vendor's own SDK takes it.")
    api_key: OneOrMore[ProviderKey] | None = Field(
        default=None,
        repr=False,
        description="One key, or a list to spread conversations over. At the vendor's own address, it defaults to the"
        " preset's variable.",
    )
    headers: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")], HeaderText] = Field(
        default={}, repr=False, description="Headers to send with every call."
    )
    enabled: bool = Field(
        default=True, description="With `false`, running requests finish and new ones skip this provider."
    )
    labels: Labels = Field(
        default_factory=list, description="Words such as `[eu]`, which a client or route can `require`."
    )
    max_concurrency: Positive | None = Field(
        default=None, description="The most calls at once. Further requests go to the next target."
    )
    test_calls: bool = Field(default=True, description="With `false`, the gateway sends this provider no test calls.")
    budget: BudgetSettings | None = Field(default=None, description="Once this is spent, the provider is skipped.")
    errors: OneOrMore[ErrorRule] = Field(
        default_factory=list, description="Your own error rules, tried before the built-in ones."
    )
    ca_file: Name | None = Field(default=None, description="PEM certificates to trust in place of the system's.")
    responses: bool | None = Field(
        default=None, description="Whether it serves and stores the Responses API. True for OpenAI and Azure."
    )
    prefill: bool | None = Field(default=None, description="Whether its models can continue a final assistant message.")
    stream_usage: bool | None = Field(
        default=None,
        description="Whether it accepts `stream_options.include_usage`, which the gateway sends to count tokens. "
        "Presets set it.",
    )
    api_version: Word | None = Field(default=None, description="Azure: the dated API to use in place of v1.")
    region: Word | None = Field(default=None, description="Bedrock: defaults to `AWS_REGION` or `AWS_DEFAULT_REGION`.")
    profile: Name | None = Field(default=None, description="Bedrock: the AWS profile.")
    project: Word | None = Field(default=None, description="Vertex: defaults to `GOOGLE_CLOUD_PROJECT`.")
    location: Word | None = Field(default=None, description="Vertex: defaults to `GOOGLE_CLOUD_LOCATION`, or `global`.")
    credentials_file: Name | None = Field(default=None, description="Vertex: a Google credentials file.")

    @model_validator(mode="after")
    def _headers_hold_real_secrets(self) -> Self:
        for name, value in self.headers.items():
            fault = fault_in_header(name, value)
            if fault:
                raise problem(fault, "headers", name)
        return self


class Price(Section):
    """Per million tokens."""

    input: float = Field(default=0, ge=0, allow_inf_nan=False, description="For a million input tokens.")
    output: float = Field(default=0, ge=0, allow_inf_nan=False, description="For a million output tokens.")
    cached_input: float | None = Field(
        default=None,
        ge=0,
        allow_inf_nan=False,
        description="For a million tokens read from the cache. Defaults to `input`.",
    )
    cache_write: float | None = Field(
        default=None,
        ge=0,
        allow_inf_nan=False,
        description="For a million tokens written to the cache. Defaults to `input`.",
    )


class TargetSettings(Section):
    provider: Name = Field(description="A name under `providers`.")
    model: Name | None = Field(default=None, description="Defaults to the model name that the client sent.")
    enabled: bool = Field(default=True, description="With `false`, new requests skip this target.")
    priority: int | None = Field(
        default=None,
        description="Lower goes first. Targets with the same priority share the traffic. Unset, a target follows the "
        "one above it.",
    )
    weight: float | None = Field(
        default=None, gt=0, le=1e9, description="Its share among targets of the same priority. Unset, it is 1."
    )
    canary: Share | None = Field(
        default=None,
        description="The share of conversations, such as `5%`, that try this target first. A canary is never a backup.",
    )
    price: Price | None = Field(default=None, description="Replaces the vendor's or the built-in price.")
    requests_per_minute: Positive | None = Field(
        default=None, description="The most requests a minute, for all its keys together."
    )
    tokens_per_minute: Positive | None = Field(
        default=None, description="The most tokens a minute, for all its keys together."
    )
    timeout: Timeout | None = Field(default=None, description="Replaces the route's value.")
    first_output_timeout: Timeout | None = Field(default=None, description="Replaces the route's value.")
    connect_timeout: Timeout | None = Field(default=None, description="Replaces the route's value.")
    vector_space: Name | None = Field(default=None, description="Replaces the route's value.")
    max_output_tokens: Positive | None = Field(
        default=None,
        description="A request's larger output cap is lowered to this. Well-known models' caps are built in.",
    )
    prefill: bool | None = Field(default=None, description="Replaces the provider's value.")
    override: Parameters = Field(
        default_factory=dict,
        repr=False,
        description="Body fields to set, in this target's own format: `{temperature: 0}`.",
    )
    drop: OneOrMore[Name] = Field(
        default_factory=list, description="Request fields to leave out: `[logit_bias, tools.web_search]`."
    )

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
    timeout: Timeout | None = Field(
        default=None,
        description="A hard limit for a plain answer, a stream's first output and each later silence. Unset, a late "
        "call is hedged, and a stream breaks after 60 s of silence.",
    )
    first_output_timeout: Timeout | None = Field(
        default=None, description="A limit for a stream's first output. It does not apply to the last target left."
    )
    connect_timeout: Timeout = Field(default=5, description="A limit for opening a connection.")
    deadline: Timeout | None = Field(
        default=None,
        description="A limit for all attempts and waits together. Unset, it is 600 s or twice the longest `timeout`, "
        "whichever is more.",
    )
    max_attempts: Positive = Field(default=8, description="The most calls for one request.")
    retries: int = Field(default=0, ge=0, le=100, description="Retries on the same target before the next is tried.")
    max_retry_after: Duration = Field(
        default=10, description="The longest that a request waits for a rate limit to end."
    )
    failover_on: OneOrMore[AnyCase[Movable]] = Field(
        default_factory=lambda: list(get_args(Movable)[:8]),
        description="The error categories that move a request to the next target.",
    )
    also_failover_on: OneOrMore[AnyCase[Movable]] = Field(
        default_factory=list, description="Adds to `failover_on`: `context_overflow`, `content_filter`."
    )
    session_ttl: Duration = Field(
        default=300,
        description="How long a named session stays on a backup. With 0, no conversation keeps its target or key.",
    )
    on_stream_break: AnyCase[Literal["auto", "error", "buffer", "continue"]] = Field(
        default="auto",
        description="What to do when a stream breaks after output: `auto`, `error`, `buffer` or `continue`.",
    )
    max_buffer_mb: float = Field(default=16, gt=0, le=4096, description="How much of one stream `buffer` holds.")
    hedge_after: HedgeAfter = Field(
        default="auto",
        description="When to start the next target beside one that has given no output: a time, `off`, or `auto` "
        "(when the call is unusually late).",
    )
    rehearse: float = Field(
        default=0,
        ge=0,
        le=1,
        description="The share of answered requests, from 0 to 1, that is also sent to each backup as a test.",
    )
    vector_space: Name | None = Field(
        default=None, description="A name which declares that differently named embedding models give the same vectors."
    )


class RouteSettings(RouteDefaults):
    targets: OneOrMore[TargetSettings] = Field(min_length=1, description="The targets, in the order to try them.")
    require: Labels = Field(
        default_factory=list, description="Labels that every target's provider must have, or the file is rejected."
    )

    @classmethod
    def from_short_form(cls, value: Any) -> Any:
        return {"targets": value} if isinstance(value, list | str) else value


class TeamSettings(Section):
    requests_per_minute: Positive | None = Field(
        default=None, description="The most requests a minute, for all its clients together."
    )
    tokens_per_minute: Positive | None = Field(
        default=None, description="The most tokens a minute, for all its clients together."
    )
    budget: BudgetSettings | None = Field(default=None, description="What its clients may spend together.")


class ClientSettings(Section):
    key: OneOrMore[Annotated[Secret, Field(min_length=1)]] = Field(
        min_length=1, repr=False, description="Its key, or the key's `sha256:` hash. List two while you rotate."
    )
    enabled: bool = Field(default=True, description="With `false`, its key gets a 401.")
    expires: Expiry | None = Field(
        default=None, description="After this day in UTC, such as `2027-06-30`, its key gets a 401."
    )
    team: Name | None = Field(
        default=None, description="A name under `teams`, whose limits apply besides the client's own."
    )
    routes: OneOrMore[Name] | None = Field(
        default=None, description="The routes that it may use. Unset, it may use all."
    )
    require: Labels = Field(
        default_factory=list, description="Its requests go only to providers that have all these labels."
    )
    requests_per_minute: Positive | None = Field(default=None, description="The most requests a minute.")
    tokens_per_minute: Positive | None = Field(default=None, description="The most tokens a minute.")
    budget: BudgetSettings | None = Field(default=None, description="Once this is spent, its requests get a 429.")
    may_skip: bool = Field(default=False, description="Whether it may send `x-gateway-skip`.")
    priority: Literal["normal", "low"] = Field(
        default="normal", description="With `low`, its requests use only the room that normal requests leave."
    )

    @classmethod
    def from_short_form(cls, value: Any) -> Any:
        if isinstance(value, dict) and value.get("routes", []) is None:
            raise problem("has no value; list the routes, or remove the line to allow all", "routes")
        return {"key": value} if isinstance(value, str) else value


class ServerSettings(Section):
    host: Name = Field(default="127.0.0.1", description="The address to listen on.")
    port: int = Field(default=8080, ge=0, le=65535, description="The port to listen on.")
    workers: int = Field(default=1, ge=1, le=128, description="How many processes serve the port.")
    admin_key: Secret | None = Field(
        default=None,
        repr=False,
        description="The key, or its `sha256:` hash, for `/metrics`, `/status` and `drain`. Defaults to "
        "`GATEWAY_ADMIN_KEY`.",
    )
    response_id_secret: OneOrMore[Annotated[Secret, Field(min_length=16)]] = Field(
        default_factory=list, repr=False, description="Encrypts the ids of stored responses. At least 16 characters."
    )
    open: bool = Field(default=False, description="Allows listening beyond loopback with no client keys.")
    allowed_hosts: OneOrMore[Name] = Field(
        default_factory=list, description="`Host` names to accept, besides loopback's, while there are no client keys."
    )
    cors_origins: OneOrMore[Name] = Field(
        default_factory=list, description='Web origins that may call the gateway, or `"*"`.'
    )
    max_body_mb: float = Field(
        default=64, gt=0, le=4096, description="A request that is larger, once unpacked, gets a 413."
    )
    max_requests: Positive = Field(default=10_000, description="The most requests in flight. Further ones get a 503.")
    max_buffered_mb: float = Field(
        default=512,
        gt=0,
        description="With this much of requests and replies in memory, new requests get a 503. Real memory use can be"
        " three times this.",
    )
    client_timeout: Timeout = Field(
        default=30, description="A client is dropped if, for this long, it reads nothing or sends under 4 KB/s."
    )
    drain_delay: Duration = Field(
        default=5, description="After SIGTERM, how long new requests are still served while `/readyz` fails."
    )
    shutdown_grace: Duration = Field(default=30, description="After SIGTERM, how long running requests have to finish.")
    state_dir: Annotated[str, Field(min_length=1)] | None = Field(
        default=None,
        description="Where spend, incidents and conversations are kept, relative to the file. Unset, each priority "
        "file has a folder under the user's XDG state folder.",
    )
    history_ttl: LongDuration = Field(
        default=86_400, description="How long stored conversations are kept. 0 keeps none."
    )
    history_mb: float = Field(
        default=1024, ge=0, le=2**20, description="How much of stored conversations is kept. 0 keeps none."
    )


class SharedStateSettings(Section):
    url: SecretUrl = Field(
        repr=False,
        description="A `redis://`, `rediss://` or `unix://` address of Redis or Valkey, not in cluster mode.",
    )
    ca_file: Name | None = Field(default=None, description="PEM certificates of a private CA.")
    prefix: Word = Field(
        default="llm-gateway", description="Starts every key's name. Give separate fleets different prefixes."
    )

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
    url: WebhookUrl = Field(repr=False, description="Gets every notification. For Discord, add `/slack` to it.")

    @classmethod
    def from_short_form(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value


class Settings(Section):
    providers: dict[Annotated[str, Field(pattern=r"^[^/,|\s]{1,64}$")], ProviderSettings] = Field(
        min_length=1, description="The vendors and servers to call, by name."
    )
    routes: dict[Name, RouteSettings] = Field(
        default_factory=dict, description="The model names that clients send, each with its targets."
    )
    defaults: RouteDefaults = Field(default_factory=RouteDefaults, description="Route settings for all routes.")
    allow_chains: bool = Field(
        default=False, description="Lets a client name its own targets: `openai/MODEL,anthropic/MODEL`."
    )
    teams: dict[Name, TeamSettings] = Field(
        default_factory=dict, description="Groups of clients that share limits, by name."
    )
    clients: dict[Name, ClientSettings] = Field(default_factory=dict, description="Who may call the gateway, by name.")
    server: ServerSettings = Field(default_factory=ServerSettings, description="The gateway's own process.")
    shared_state: SharedStateSettings | None = Field(
        default=None, description="A store through which replicas share health, rates and spend."
    )
    notify: OneOrMore[WebhookSettings] = Field(
        default_factory=list, repr=False, description="Webhooks to tell about outages and budgets."
    )
