"""The providers that the usual variables describe."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from providers.vendors.presets import PRESETS

VARIABLES = ", ".join(filter(None, (preset.key_variable for preset in PRESETS.values()))) + " or OLLAMA_BASE_URL"


def variables_set(environ: Mapping[str, str], own_port: int) -> dict[str, dict[str, str]]:
    """For each such provider, its settings and the name of the variable that holds each."""
    own_addresses = (f"127.0.0.1:{own_port}", f"localhost:{own_port}", f"[::1]:{own_port}")
    providers = {}
    for name, preset in PRESETS.items():
        variables = {}
        if preset.key_variable and environ.get(preset.key_variable, "").strip():
            variables["api_key"] = preset.key_variable
        url_variable = f"{name.upper()}_BASE_URL"
        base_url = environ.get(url_variable, "").strip()
        if base_url and urlsplit(base_url).netloc not in own_addresses:  # ours is meant for this shell's clients
            variables["base_url"] = url_variable
        if "api_key" in variables or (variables and preset.needs_only_address):
            providers[name] = variables
    return providers
