"""Whether a reply that ended well is an answer to this request, or a reason to ask the next target."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from gateway.failover.attempt import Attempt
from gateway.failover.call import RequestKind
from gateway.proxy.context import RequestContext
from gateway.proxy.notices import notice_error, speaks_of_an_account, wording_of
from gateway.proxy.services import Services
from gateway.routes import Target
from providers.destination import Destination
from providers.errors import (
    ContentFilterException,
    InvalidResponseException,
    MissingCallException,
    NoAnswerException,
)
from providers.formats.conversation import ConversationEndpoint
from providers.formats.endpoint import ClientRequest
from providers.formats.flaws import find_flaw
from providers.neutral.types import Answer, Usage


def refusal_in_a_200() -> ContentFilterException:
    return ContentFilterException("the model refused to answer", provider_status=200, code="content_filter")


class AnswerChecks:
    """For one request, plain or streamed."""

    kind: RequestKind
    _services: Services
    _context: RequestContext

    def _request_for(self, destination: Destination) -> ClientRequest:
        return self._context.request

    def _moves_on_from_refusals(self, attempt: Attempt[Any, Any]) -> bool:
        """The last target's refusal is passed on as the 200 that it is."""
        return self._context.route.fails_over(attempt.target, "content_filter") and not attempt.is_last()

    def _judge_empty(self, target: Target, is_last: Callable[[], bool], usage: Usage) -> None:
        """An empty answer stands only if the model chose it, and the request invites that or nobody is left to ask."""
        spent_tokens = usage.output > 0
        is_uncounted = not usage.input
        invites_silence = self._context.endpoint.invites_silence(self._request_for(target.destination))
        if invites_silence and (spent_tokens or is_uncounted):
            return
        if spent_tokens and is_last():
            return
        raise InvalidResponseException("the answer is empty", provider_status=200)

    def _find_flaw(self, attempt: Attempt[Any, Any], answer: Answer) -> NoAnswerException | None:
        """By what the client asked for, however the target was asked. Its `drop` and `override` can waive a field."""
        endpoint, destination = self._context.endpoint, attempt.target.destination
        if not isinstance(endpoint, ConversationEndpoint) or endpoint.is_sideline:
            return None
        request = self._request_for(destination)
        if waived := [*destination.drop, *destination.override]:
            request = replace(request, fields={name: one for name, one in request.fields.items() if name not in waived})
        return find_flaw(answer, endpoint, request)

    def _stands(self, attempt: Attempt[Any, Any], flaw: NoAnswerException) -> bool:
        """With nobody else to ask, a flawed answer may be of some use, and an error is of none.

        But a model that cannot be forced was only asked for its call, so the gateway has to keep that promise.
        """
        if self.kind.acts:
            return True
        if isinstance(flaw, MissingCallException) and not attempt.target.destination.profile.forced_tools:
            return False
        may_move = InvalidResponseException.category in self._context.route.policy.failover_on
        return not may_move or attempt.is_last()

    async def _refuse_notice(self, attempt: Attempt[Any, Any], answer: Answer, *, states_usage: bool) -> None:
        wording = wording_of(answer)
        if wording is None or not (states_usage or speaks_of_an_account(wording)):
            return
        notices = self._services.notices
        if notices.needs_test_call(attempt.deployment, wording):
            await self._services.failover.monitor.tests_of(attempt.target).agrees(attempt.call, notice_error())
        if notices.is_notice(attempt.deployment, wording):
            raise notice_error()
