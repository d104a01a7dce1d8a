"""The request fields that make one deployment differ from another of the same model become a target's `override`."""

from typing import Any

from gateway.cli.litellm.section import Section
from gateway.cli.litellm.variables import Variables
from providers.destination import Destination
from providers.draft import Draft
from providers.formats.gemini import request as gemini
from providers.formats.messages.fitting import thinking_settings
from providers.neutral.types import EFFORT_BUDGETS, Conversation
from providers.profiles.models import ModelProfile, profile_of
from providers.provider import Provider
from providers.vendors.google import Gemini
from providers.wire import Json, as_dict, dig, present

_CHAT_FIELDS = ("thinking", "reasoning_effort", "verbosity", "service_tier", "chat_template_kwargs", "provider")
_CLAUDE_FIELDS = ("thinking", "output_config", "service_tier", "speed", "inference_geo")
_CONVERSE_FIELDS = ("guardrailConfig", "performanceConfig", "serviceTier")
_REFUSED_WHILE_THINKING = ["temperature", "top_p", "top_k"]


class Overrides:
    """LiteLLM takes these fields in OpenAI's or Anthropic's words, and an override is in its target's own format."""

    def __init__(self, params: Section, variables: Variables) -> None:
        self._params = params
        self._variables = variables

    def read(self, preset: str, model: str) -> Json:
        profile = profile_of(model)
        if preset == "bedrock":
            fields = self._converse(profile)
        elif preset == "anthropic" or (preset in ("vertex", "azure") and profile.is_claude):
            fields = self._claude_effort(profile) | self._given(*_CLAUDE_FIELDS)
        elif preset in ("gemini", "vertex"):
            fields = self._gemini(model)
        else:
            fields = self._given(*_CHAT_FIELDS)
        has_extra_body = isinstance(self._params.values.get("extra_body"), dict)
        return fields | (self._given("extra_body")["extra_body"] if has_extra_body else {})

    def _converse(self, profile: ModelProfile) -> Json:
        own = (self._claude_effort(profile) if profile.is_claude else {}) | self._given("thinking", "output_config")
        return self._given(*_CONVERSE_FIELDS) | present(additionalModelRequestFields=own or None)

    def _claude_effort(self, profile: ModelProfile) -> Json:
        asked = self._effort()
        return thinking_settings(asked, profile) if asked else {}

    def _gemini(self, model: str) -> Json:
        asked = self._effort()
        budget = dig(self._params.values, "thinking", "budget_tokens")
        if type(budget) is int and budget >= 0:
            self._params.use("thinking")
            asked = Conversation(effort="medium" if budget else "none", thinking_budget=budget)
        translated = Draft(Destination(Provider("gemini", Gemini("")), model), fields={})
        gemini.encode(asked or Conversation(), translated, stream=False)
        return present(
            generationConfig=translated.fields.get("generationConfig"),
            safetySettings=self._given("safety_settings").get("safety_settings"),
        )

    def _effort(self) -> Conversation | None:
        effort = self._params.values.get("reasoning_effort")
        if effort not in ("none", "disable", *EFFORT_BUDGETS):
            return None
        self._params.use("reasoning_effort")
        return Conversation(effort="none" if effort == "disable" else effort)

    def _given(self, *names: str) -> dict[str, Any]:
        return present(**{name: self._variables.structure(self._params, name) for name in names})


def refused_beside(override: Json, model: str) -> list[str]:
    """The client's fields that Claude refuses once an override turns its thinking on."""
    thinking = as_dict(override.get("thinking") or dig(override, "additionalModelRequestFields", "thinking"))
    thinks = thinking.get("type") in ("enabled", "adaptive")
    return _REFUSED_WHILE_THINKING if thinks and profile_of(model).is_claude else []
