"""Checked settings become providers and routes: presets are applied and names looked up."""

import math
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from gateway.config import includes
from gateway.config.document import ConfigError, Document, did_you_mean
from gateway.config.includes import Listed
from gateway.config.placeholders import fault_in_provider_key
from gateway.config.problems import MAX_PROBLEMS, KeyPath, SettingError, noted_in
from gateway.config.schema import Price, ProviderSettings, RouteDefaults, Settings, TargetSettings
from gateway.routes import Policy, Rank, RateLimit, Route, Target
from gateway.routing.globs import ModelPattern, count_stars, is_glob
from gateway.routing.router import Link
from providers.destination import Destination
from providers.errors import DependencyError
from providers.errors.classify import custom_rule
from providers.profiles.catalog import Prices, Rate
from providers.provider import Provider
from providers.vendors.presets import PRESETS, Preset, default_preset
from providers.vendors.table import VENDORS
from providers.vendors.vendor import MissingSettingError, Vendor, VendorSettings

DEFAULT_DEADLINE = 600


class Resolver:
    """It notes each mistake in `errors` and carries on. What it builds is fit to serve only if there are none."""

    def __init__(
        self, settings: Settings, document: Document, environ: Mapping[str, str], faulty_providers: Sequence[str] = ()
    ) -> None:
        self.errors: list[SettingError] = []
        self._provider_names = {name.lower(): name for name in (*settings.providers, *faulty_providers)}
        self._routes: dict[str, Route] = {}
        self._included_count = 0
        self._settings = settings
        self._document = document
        self._environ = environ
        self._folder = document.path.parent
        self._presets: dict[str, Preset] = {}
        self.providers: dict[str, Provider] = {}  # by lower-case name
        for name, given in settings.providers.items():
            with noted_in(self.errors):
                if name.lower() in self.providers:
                    problem = "differs from another provider only in letter case; rename it"
                    raise SettingError(("providers", name), problem)
                self.providers[name.lower()] = self._provider(name, given)

    def routes(self) -> list[Route]:
        """The file's routes, in its order."""
        listed = self._settings.routes
        order = includes.build_order({name: self._routes_included(listed[name].targets) for name in listed})
        for cycle in order.cycles:
            problem = f"includes itself: {' -> '.join(cycle)}; remove one of these 'route:' targets"
            self.errors.append(SettingError(("routes", cycle[0]), problem))
        for name in order.names:
            self._routes[name] = self._route(name, listed[name], listed[name].targets, names_model=not is_glob(name))
        return [self._routes[name] for name in listed]

    def _route(self, name: str, own: RouteDefaults, listed: list[TargetSettings], *, names_model: bool) -> Route:
        chosen = {setting: getattr(own, setting) for setting in own.model_fields_set - {"targets"}}
        settings = self._settings.defaults.model_copy(update=chosen)
        found = self._listed_targets(name, listed, settings)
        if names_model:  # health is kept by model, so a bare provider gets its model as soon as that is known
            found = [one._replace(target=one.target.for_model(name)) for one in found]
        targets = includes.without_repeats(found)
        longest_timeout = max((target.timeout or 0 for target in targets), default=0)
        # An unset deadline grows with a long timeout, which it would otherwise cut short.
        deadline = settings.deadline or max(DEFAULT_DEADLINE, 2 * longest_timeout)
        policy = Policy(
            deadline=deadline,
            max_attempts=settings.max_attempts,
            retries=settings.retries,
            max_retry_after=settings.max_retry_after,
            failover_on=frozenset(settings.failover_on + settings.also_failover_on),
        )
        return Route(
            name,
            targets,
            policy,
            on_stream_break=settings.on_stream_break,
            max_buffer_mb=settings.max_buffer_mb,
            hedge_after=settings.hedge_after,
            rehearse=settings.rehearse,
            session_ttl=settings.session_ttl,
            has_peers=len({target.rank for target in targets}) < len(targets),
        )

    def chain(self, name: str, links: list[Link]) -> Route:
        """A route that the file does not list, with the file's defaults."""
        listed = [TargetSettings.model_construct(provider=link.provider, model=link.model) for link in links]
        return self._route(name, RouteDefaults(), listed, names_model=False)

    def _listed_targets(self, name: str, listed: list[TargetSettings], settings: RouteDefaults) -> list[Listed]:
        found: list[Listed] = []
        rank = Rank(priority=-math.inf, place=0)
        for index, given in enumerate(listed):
            if len(self.errors) > MAX_PROBLEMS:
                break
            path = ("routes", name, "targets", index)
            if given.weight and given.priority is None:
                problem = "needs a priority; targets of one priority share by weight"
                self.errors.append(SettingError((*path, "weight"), problem))
            with noted_in(self.errors):
                if self._reference(given) is not None:
                    for target in self._included(path, given, settings, route_name=name, after=rank):
                        found.append(Listed(target, is_included=True))
                        rank = target.rank
                    continue
                rank = Rank(rank.priority, rank.place + 1) if given.priority is None else Rank(given.priority, 0)
                if self._has_sound_provider(path, given):
                    target = self._target(path, given, settings, route_name=name, rank=rank)
                    found.append(Listed(target, is_included=False))
        return found

    def _reference(self, given: TargetSettings) -> str | None:
        """The NAME of `route:NAME`, which may hold slashes. A provider that is itself named so wins."""
        provider = given.provider.lower()
        if not provider.startswith(includes.PREFIX) or provider in self._provider_names:
            return None
        name = given.provider[len(includes.PREFIX) :].strip()
        return f"{name}/{given.model}" if given.model else name

    def _routes_included(self, listed: list[TargetSettings]) -> set[str]:
        references = filter(None, map(self._reference, listed))
        return set(filter(None, (includes.route_named(one, self._settings.routes) for one in references)))

    def _included(
        self, path: KeyPath, given: TargetSettings, route: RouteDefaults, *, route_name: str, after: Rank
    ) -> list[Target]:
        reference = self._reference(given) or ""
        name = includes.route_named(reference, self._settings.routes)
        if name is None:
            raise SettingError(path, f"no route named '{reference}'{did_you_mean(reference, self._settings.routes)}")
        if given.model_fields_set - {"provider", "model"}:
            raise SettingError(path, f"an included route takes no settings; put them on the targets of '{name}'")
        if name not in self._routes:  # it is in a cycle, which is reported
            return []
        self._included_count += len(self._routes[name].targets)
        if self._included_count > includes.MAX_INCLUDED:
            raise SettingError(("routes",), f"include more than the limit of {includes.MAX_INCLUDED:,} targets in all")
        targets = includes.included_targets(self._routes[name], into=route_name, after=after)
        for target in targets:
            target.timeout = target.timeout or route.timeout
            target.first_output_timeout = target.first_output_timeout or route.first_output_timeout
            target.vector_space = target.vector_space or route.vector_space
        return targets

    def _has_sound_provider(self, path: KeyPath, given: TargetSettings) -> bool:
        """A provider with a mistake of its own is not reported again at each target."""
        if given.provider.lower() not in self._provider_names:
            names = self._provider_names.values()
            hint = did_you_mean(given.provider, names) or f"; configured providers: {', '.join(names)}"
            if includes.route_named(given.provider, self._settings.routes):
                hint = f"; to include that route, write 'route:{given.provider}'"
            raise SettingError(path, f"no provider named '{given.provider}'{hint}")
        return given.provider.lower() in self.providers

    def _target(
        self, path: KeyPath, given: TargetSettings, route: RouteDefaults, *, route_name: str, rank: Rank
    ) -> Target:
        provider = self.providers[given.provider.lower()]
        pattern = _model_pattern(path, given.model or "", route_name) if route_name in self._settings.routes else None
        owner = self._settings.providers[provider.name]
        declared = (given.prefill, owner.prefill, self._presets[provider.name].prefill)
        prefill = next((value for value in declared if value is not None), None)
        destination = Destination(
            provider,
            "" if pattern else given.model or "",
            declared_prefill=prefill,
            declared_max_output=given.max_output_tokens,
            override=given.override,
            drop=tuple(given.drop),
        )
        rate = RateLimit(requests=given.requests_per_minute, tokens=given.tokens_per_minute)
        return Target(
            route=route_name,
            destination=destination,
            model_pattern=pattern,
            timeout=given.timeout or route.timeout,
            first_output_timeout=given.first_output_timeout or route.first_output_timeout,
            connect_timeout=given.connect_timeout or route.connect_timeout,
            rank=rank,
            weight=given.weight or 1,
            enabled=given.enabled and owner.enabled,
            max_concurrency=owner.max_concurrency,
            rate=rate if any(rate) else None,
            price=_prices(given.price) if given.price else None,
            vector_space=given.vector_space or route.vector_space,
        )

    def _provider(self, name: str, given: ProviderSettings) -> Provider:
        path = ("providers", name)
        preset = self._presets[name] = _preset(name, given)
        keys = self._keys(path, given, preset)
        vendor = self._vendor(path, given, preset, has_key=any(keys))
        server = preset.server
        if given.stream_usage is not None:
            server = replace(server, stream_usage=given.stream_usage)
        responses = preset.responses if given.responses is None else given.responses
        return Provider(
            name,
            vendor,
            keys=keys,
            headers={name.lower(): value for name, value in given.headers.items()},
            server=server,
            catalog_vendor=preset.catalog_vendor,
            responses=responses and vendor.may_serve_responses,
            rules=tuple(custom_rule(rule.category, rule.status, rule.phrase) for rule in given.errors),
            proxy=self.proxy_for(vendor.base_url),
            tls=self._tls((*path, "ca_file"), given.ca_file) if given.ca_file else True,
        )

    def _keys(self, path: KeyPath, given: ProviderSettings, preset: Preset) -> tuple[str, ...]:
        keys = given.api_key
        # A vendor's usual variable is used for its own address only, never for another host. Clouds have many.
        if keys is None and preset.key_variable and (not preset.base_url or given.base_url in (None, preset.base_url)):
            keys = [self._environ.get(preset.key_variable, "").strip()]
            if not keys[0] and given.enabled and preset.base_url:
                raise SettingError(path, f"needs an api_key, or the variable {preset.key_variable}")
            if given.enabled and (fault := fault_in_provider_key(keys[0])):
                raise SettingError(path, f"the variable {preset.key_variable} {fault}")
        return tuple(dict.fromkeys(filter(None, keys or ()))) or ("",)

    def _vendor(self, path: KeyPath, given: ProviderSettings, preset: Preset, has_key: bool) -> Vendor:
        settings = VendorSettings(
            base_url=given.base_url or preset.base_url,
            has_key=has_key,
            headers=given.headers,
            environ=self._environ,
            api_version=given.api_version,
            region=given.region,
            profile=given.profile,
            project=given.project,
            location=given.location,
            credentials_file=self._folder / given.credentials_file if given.credentials_file else None,
        )
        try:
            return preset.vendor.configure(settings)
        except (MissingSettingError, DependencyError) as error:
            raise SettingError(path, str(error)) from None

    def proxy_for(self, base_url: str) -> str | None:
        """Looked up once here, as aiohttp would do it for every request and would read ~/.netrc too."""
        url = urlsplit(base_url)
        proxy, exempt = (
            self._environ.get(f"{name}_proxy") or self._environ.get(f"{name.upper()}_PROXY", "")
            for name in (url.scheme, "no")
        )
        if not proxy or proxy_bypass_environment(url.netloc, {"no": exempt}):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def _tls(self, path: KeyPath, ca_file: str) -> ssl.SSLContext:
        """Read through the document, so that it is watched and a replacement worker gets the last good one."""
        try:
            certificates = self._document.read(self._folder / ca_file).decode("ascii", "ignore")
            # Given an empty string, it would trust the system's certificates.
            context = ssl.create_default_context(cadata=certificates or "none")
        except ConfigError as error:
            raise SettingError(path, str(error)) from None
        except (ssl.SSLError, ValueError):
            raise SettingError(path, "cannot be read as PEM certificates") from None
        return context


def _prices(given: Price) -> Prices:
    return Prices(
        input=Rate(given.input),
        output=Rate(given.output),
        cache_read=None if given.cached_input is None else Rate(given.cached_input),
        cache_write=None if given.cache_write is None else Rate(given.cache_write),
    )


def _model_pattern(path: KeyPath, model: str, route_name: str) -> ModelPattern | None:
    if not (is_glob(route_name) and count_stars(model)):
        return None
    if count_stars(model) > max(count_stars(route_name), 1):
        raise SettingError(path, "the model has more '*' than the route's name, which fills them in; remove one")
    return ModelPattern(model, glob=route_name)


def _preset(name: str, given: ProviderSettings) -> Preset:
    """Go by `preset`, else by the provider's name, else by its host."""
    if given.preset and given.preset.lower() not in PRESETS:
        hint = did_you_mean(given.preset.lower(), PRESETS) or f"; the presets are {', '.join(PRESETS)}"
        raise SettingError(("providers", name, "preset"), f"unknown preset{hint}")
    host = urlsplit(given.base_url or "").hostname
    by_host = [one for one in PRESETS.values() if one.base_url and one.base_url.startswith(f"https://{host}/")]
    for preset in (PRESETS.get((given.preset or name).lower().replace("llama.cpp", "llamacpp")), *by_host):
        if preset and given.type in (None, preset.vendor.name):
            return preset
    if given.type is None:
        hint = did_you_mean(name.lower(), PRESETS) or "; use 'type: openai' for any OpenAI-compatible server"
        missing = "a type" if given.base_url else "a type and a base_url"
        raise SettingError(("providers", name), f"unknown provider, so it needs {missing}{hint}")
    return default_preset(VENDORS[given.type])
