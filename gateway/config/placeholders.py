"""Detects a reference or a placeholder given in place of a secret. Used as a key, anyone could guess it.

Each pattern must match the whole value, so that no real secret is refused for what it happens to contain.
"""

import re
from urllib.parse import unquote, urlsplit

from gateway.admission.keys import HASH_PREFIX, is_hashed
from gateway.config.problems import UNSET

_SECRET_WORD = r"(?:key|token|secret|password)"
_NAME_OF_SECRET = re.compile(r"(?:[A-Z][A-Z0-9]{0,15}_)+(?:API)?(?:KEY|TOKEN|SECRET|PASSWORD|URL)(?:_[A-Z]{1,8}|_?\d)?")
_SAYS_NONE_IS_NEEDED = re.compile(r"(?:no|not|dummy|fake|unused|empty)[_-]", re.IGNORECASE)

_REFERENCE = re.compile(
    r"""
      os\.(?:environ|getenv)\b.* | (?:process\.env\.|import\.meta\.env\.|getenv\(|env[(\[]).+
    | (?-i:\$[A-Z_][A-Z0-9_]*) | \$[a-z]+(?:_[a-z]+)+ | \$[a-z]*(?:key|token|secret|password) | \$env:\w+
    | %\w+% | %\(\w+\)s | @\w+@ | __\w+__
    | .*\{\{.+\}\} | (?:\w+-)*[$\#%]\{.+\} | \{(?:env:|file:)?[a-z_.]+\} | \$\(.+\) | `.+`
    | (?:env|file|vault|ssm|secretref|secretkeyref|secretsmanager|keyring):.+ | env[./]\w+ | !(?:env|secret|vault)\s.+
    | (?:op|sm|secrets?|bws?|doppler|infisical|aws[\w-]*|gcp[\w-]*|azure[\w-]*|ref\+\w+)://.+
    | arn:aws[\w-]*:.+ | projects/[^/]+/secrets/.+ | oidc/\w+/.+ | (?:/var)?/run/secrets/.+
    | @Microsoft\.KeyVault\(.+ | https://[\w-]+\.vault\.azure\.net/.+ | ENC[\[(].+[\])]
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PLACEHOLDER = re.compile(
    rf"""
      (?:[a-z0-9]{{2,8}}[-_]){{0,3}}                      # a vendor's prefix
      (?: <.+> | \[[a-z _-]+\] | \*{{3,}}
        | (?:change|replace|fill|set)[-_ ]?(?:me|this)(?:[-_ ][a-z_ -]+|[\d!]{{1,4}})?
        | (?:your|insert|paste|enter|put|replace[-_ ]with)[a-z_ -]*{_SECRET_WORD}(?:[-_ ]?(?:goes[-_ ])?here)?
        | {_SECRET_WORD}[-_ ](?:goes[-_ ])?here )
    | [\w-]*\.\.\.\w{{0,6}} | [a-z][\w-]*[-_]x{{3,}} | todo | tbd | fixme | redacted
    """,
    re.VERBOSE | re.IGNORECASE,
)
# People give these to local servers that want no key. They protect nothing of ours.
_FILLER = re.compile(r"placeholder|x{3,}|undefined|null", re.IGNORECASE)
_SAMPLE_IN_URL = re.compile(r"<.+>|\$?\{.+\}|x{3,}|your(?:[_-][a-z_-]*(?:webhook|url))?", re.IGNORECASE)
_CREDENTIAL_HEADER = re.compile(rf"auth|cookie|credential|{_SECRET_WORD}", re.IGNORECASE)
_SCHEME = re.compile(r"(?:bearer|basic|token|api-?key|key) +", re.IGNORECASE)


def fault_in_provider_key(value: str) -> str | None:
    """What is wrong and what to write, or None. Of the value, only what is plainly a variable's name is repeated."""
    is_bare_name = _NAME_OF_SECRET.fullmatch(value) and not _SAYS_NONE_IS_NEEDED.match(value)
    if _PLACEHOLDER.fullmatch(value):
        return _advice("a placeholder")
    if is_bare_name or _REFERENCE.fullmatch(value):
        names = [word for word in re.findall(r"\w+", value) if _NAME_OF_SECRET.fullmatch(word)]
        return _advice("a reference that the gateway does not fill in", names[0] if names else "NAME")
    return None


def fault_in_own_key(value: str) -> str | None:
    """For the secrets that protect the gateway itself."""
    if value.lower().startswith(HASH_PREFIX) and not is_hashed(value) and UNSET not in value:
        return f"is not a whole hash; {HASH_PREFIX} is followed by 64 hex digits, as 'llm-gateway key' prints them"
    return _advice("a placeholder") if _FILLER.fullmatch(value) else fault_in_provider_key(value)


def fault_in_header(name: str, value: str) -> str | None:
    if not _CREDENTIAL_HEADER.search(name):
        return None
    scheme = _SCHEME.match(value)
    return fault_in_provider_key(value[scheme.end() :] if scheme else value)


def fault_in_url(url: str) -> str | None:
    try:
        password = unquote(urlsplit(url).password or "")
    except ValueError:
        return "is not a URL; percent-encode any brackets in its password"
    return fault_in_provider_key(url) or fault_in_provider_key(password)


def fault_in_webhook_url(url: str) -> str | None:
    """A webhook's secret is the end of its path, and the services' manuals show samples of it."""
    parts = urlsplit(url)
    if any(_SAMPLE_IN_URL.fullmatch(piece) for piece in re.split("[/=&]", f"{parts.path}/{parts.query}")):
        return _advice("a placeholder")
    return fault_in_provider_key(parts.path.rstrip("/").rpartition("/")[2])


def _advice(kind: str, name: str = "NAME") -> str:
    return (
        f"is {kind}, and would itself be used as the secret; give the real value, or in the priority file"
        f" write a variable with braces: ${{{name}}}, or ${{file:path}}"
    )
