"""`llm-gateway init`: a first priority file, from the keys that are set. It holds their variables' names only."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from gateway.cli.arguments import DEFAULT_FILES, default_file
from gateway.config.document import ConfigError
from gateway.config.environment import VARIABLES, variables_set
from gateway.config.placeholders import fault_in_provider_key
from gateway.config.schema import ServerSettings
from providers.profiles.current import CURRENT_MODELS
from providers.vendors.presets import PRESETS

FILE = """\
# The priority file. An edit applies while the gateway runs.
providers:  # a known name brings its type and address
{providers}

routes:  # a route's name is the model that apps send; its targets are tried from the top
{routes}

# To listen beyond this machine, give each app a key:
# clients: {{my-app: "${{MY_APP_KEY}}"}}
# server: {{host: 0.0.0.0}}
"""
NEXT_STEPS = """\
Next:
  llm-gateway check --live{flags}    # one tiny call to each target
  llm-gateway serve{flags}
Then give an app the base URL http://127.0.0.1:{port}/v1 and the model "chat"."""

# Where users name the models, only a guess can be written.
_GUESSES = {
    "azure": f"azure/{CURRENT_MODELS['openai'].everyday}  # change it to your deployment's name",
    "ollama": "ollama/llama3.2  # change it to a model that you have pulled",
}


def init(environ: Mapping[str, str], env_file: Path | None) -> None:
    existing = default_file()
    if existing:
        raise ConfigError(f"{existing} exists already, and is left as it is. To check it, run: llm-gateway check")
    port = ServerSettings().port
    providers = {}
    for name, variables in variables_set(environ, port).items():
        obstacle = _obstacle(name, variables, environ)
        if obstacle:
            print(f"Left out {name}: {obstacle}.")
        else:
            providers[name] = variables
    if not providers:
        raise ConfigError(f"No provider's key is set. Set one of {VARIABLES}, or pass --env-file, and run it again.")
    path = DEFAULT_FILES[0]
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(_text(providers))
    except OSError as error:
        raise ConfigError(f"{path}: cannot be written: {error.strerror}") from None
    print(f"Wrote {path} with {', '.join(providers)}.")
    if len(providers) == 1:
        print("Add a second provider to it, so that there is one to fail over to.")
    print(NEXT_STEPS.format(flags=f" --env-file {shlex.quote(str(env_file))}" if env_file else "", port=port))


def _obstacle(name: str, variables: dict[str, str], environ: Mapping[str, str]) -> str | None:
    if "api_key" in variables and fault_in_provider_key(environ[variables["api_key"]].strip()):
        return f"{variables['api_key']} holds a placeholder or a reference, not a key"
    if name == "azure" and not ("base_url" in variables or environ.get("AZURE_OPENAI_ENDPOINT")):
        return "it needs AZURE_OPENAI_ENDPOINT too"
    if name == "bedrock" and not (environ.get("AWS_REGION") or environ.get("AWS_DEFAULT_REGION")):
        return "it needs AWS_REGION too"
    return None


def _text(providers: dict[str, dict[str, str]]) -> str:
    entries = []
    chat = []
    cheap = []
    for name, variables in providers.items():
        settings = ", ".join(f'{setting}: "${{{variable}}}"' for setting, variable in variables.items())
        entries.append(f"  {name}: {{{settings}}}")
        models = CURRENT_MODELS.get(PRESETS[name].catalog_vendor or "")
        if models:
            chat.append(f"    - {name}/{models.everyday}")
            cheap.append(f"    - {name}/{models.cheap}")
        else:
            chat.append(f"    - {_GUESSES.get(name, f'{name}/default  # change it to the model that it serves')}")
    routes = ["  chat:", *chat]
    if cheap:
        routes += ["  cheap:", *cheap]
    return FILE.format(providers="\n".join(entries), routes="\n".join(routes))
