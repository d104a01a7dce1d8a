"""Checked settings become providers: presets are applied, and keys, proxies and certificates found."""

import ssl
from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from gateway.config.document import ConfigError, Document, did_you_mean
from gateway.config.placeholders import fault_in_provider_key
from gateway.config.problems import KeyPath, SettingError, noted_in
from gateway.config.schema import ProviderSettings, Settings
from providers.errors import DependencyError
from providers.errors.rules import custom_rule
from providers.provider import Provider
from providers.vendors.presets import PRESETS, Preset, default_preset
from providers.vendors.table import VENDORS
from providers.vendors.vendor import MissingSettingError, Vendor, VendorSettings


class ProviderResolver:
    """A provider with a mistake is in `names` but not in `built`. Those that failed the schema come as `faulty`."""

    def __init__(
        self,
        settings: Settings,
        document: Document,
        environ: Mapping[str, str],
        errors: list[SettingError],
        *,
        faulty: Sequence[str],
    ) -> None:
        self.names = {name.lower(): name for name in (*settings.providers, *faulty)}
        self._document = document
        self._environ = environ
        self._folder = document.path.parent
        self.presets: dict[str, Preset] = {}
        self.built: dict[str, Provider] = {}  # by lower-case name
        for name, given in settings.providers.items():
            with noted_in(errors):
                if name.lower() in self.built:
                    problem = "differs from another provider only in letter case; rename it"
                    raise SettingError(("providers", name), problem)
                self.built[name.lower()] = self._provider(name, given)

    def _provider(self, name: str, given: ProviderSettings) -> Provider:
        path = ("providers", name)
        preset = self.presets[name] = _preset(name, given)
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
