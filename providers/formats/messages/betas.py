"""Anthropic's beta flags. A beta's field without its flag is refused, so the two stay or go together."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from providers.draft import Draft
from providers.errors import UntranslatableException
from providers.formats.messages import directives
from providers.formats.messages.directives import without
from providers.wire import Json, as_list, dig, field


def fit_flags(draft: Draft, header: str) -> str:
    """Return the flags of the client's header that the provider takes, and leave out the fields of the others."""
    provider = draft.destination.provider
    vendor = provider.vendor
    asked = [vendor.renamed_betas.get(flag, flag) for flag in _flags(header)]
    kept = [flag for flag in asked if vendor.betas is None or flag.startswith(vendor.betas)]
    sent = kept
    for name, value in provider.headers.items():
        if name.lower() == "anthropic-beta":
            sent = _flags(value)  # the operator's header replaces the client's
    if set(asked) <= set(sent):
        return ",".join(kept) if vendor.betas else header
    draft.dropped.append("anthropic-beta")
    for beta in _BETAS:
        if beta.is_among(asked) and not beta.is_among(sent) and beta.remove(draft.fields):
            draft.dropped.append(beta.field_name)
    return ",".join(kept)


def _flags(header: str) -> list[str]:
    return header.replace(",", " ").split()


class _Beta(NamedTuple):
    flags: tuple[str, ...]  # without their dates; any one of them will do
    field_name: str
    remove: Callable[[Json], bool]  # returns whether the request had the field

    def is_among(self, flags: Iterable[str]) -> bool:
        return any(flag.startswith(self.flags) for flag in flags)


def _setting(flag: str, name: str, only_value: str | None = None) -> _Beta:
    return _Beta((flag,), name, partial(_remove_setting, name, only_value))


def _remove_setting(name: str, only_value: str | None, fields: Json) -> bool:
    outer, _, inner = name.partition(".")
    if not inner:
        return fields.pop(outer, None) is not None
    group = field(fields, outer)
    value = dig(group, inner)
    if value is None or only_value not in (None, value):
        return False
    fields[outer] = without(group, inner)
    return True


def _remove_cache_scopes(fields: Json) -> bool:
    def unscoped(block: Json) -> Json:
        is_scoped = dig(block, "cache_control", "scope")
        return block | {"cache_control": without(block["cache_control"], "scope")} if is_scoped else block

    had_scope = False
    for name in ("system", "tools"):
        blocks = as_list(field(fields, name))
        if (fitted := list(map(unscoped, blocks))) != blocks:
            fields[name] = fitted
            had_scope = True
    return had_scope


def _respell_output_format(fields: Json) -> bool:
    """The newer spelling needs no flag, so nothing is lost."""
    if wanted := field(fields, "output_format"):
        fields["output_config"] = {"format": wanted} | (field(fields, "output_config") or {})
        del fields["output_format"]
    return False


def _refuse_thread(fields: Json) -> bool:
    if field(fields, "thread"):
        raise UntranslatableException("this provider keeps no threads")
    return False


_BETAS = (
    _Beta(("per-turn-control-", "mid-conversation-output-config-"), "messages.output_config", directives.apply_efforts),
    _Beta(("mid-conversation-tool-changes-", "inline-tools-"), "messages.tool_changes", directives.apply_tool_changes),
    _Beta(("mid-conversation-system-clear-at-",), "messages.clear_at", directives.apply_expiry),
    _Beta(("prompt-caching-scope-",), "cache_control.scope", _remove_cache_scopes),
    _Beta(("structured-outputs-",), "output_format", _respell_output_format),
    _Beta(("message-threads-",), "thread", _refuse_thread),
    _setting("task-budgets-", "output_config.task_budget"),
    _setting("thinking-display-updates-", "thinking.display", "updates"),
    _setting("thinking-display-titles-", "thinking.display", "titles"),
    _setting("thinking-binding-controls-", "thinking.block_binding"),
    _setting("context-management-", "context_management"),
    _setting("cache-diagnosis-", "diagnostics"),
    _setting("fast-mode-", "speed"),
    _setting("server-side-fallback-", "fallbacks"),
    _setting("fallback-credit-", "fallback_credit_token"),
    _setting("resumption-", "resumption"),
)
