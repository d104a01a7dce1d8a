"""Some providers word a notice, such as a want of credit, as the model's answer.

No model wrote it, so it counts no tokens, and a test call gets the same text.
"""

import re

from msgspec import Struct

from gateway.failover.health import MAX_TARGETS
from gateway.routes import Deployment
from gateway.state.bounded import BoundedDict
from providers.errors import NoAnswerException
from providers.neutral.types import Answer, Text

LONGEST_NOTICE = 1000

_VARYING = re.compile(r"[\w-]{0,64}\d[\w-]*|\s+")  # ids, times and amounts
_COUNTING = re.compile(r"two\W+three|\b2\W+3\b", re.IGNORECASE)  # what a test call asks for
_OF_AN_ACCOUNT = re.compile(r"credit|quota|balance|billing|api.?key|rate.?limit|subscription|top.?up", re.IGNORECASE)


def notice_error() -> NoAnswerException:
    return NoAnswerException("the answer is a notice: it counts no tokens, and a test call gets the same text")


def wording_of(answer: Answer) -> str | None:
    """What stays the same from call to call, if this answer could be a notice."""
    if answer.usage.input or answer.usage.output or answer.finish != "stop":
        return None
    texts = [event.text for event in answer.events if type(event) is Text]
    text = "".join(texts)
    if len(texts) < len(answer.events) or len(text) > LONGEST_NOTICE or _COUNTING.search(text):
        return None
    return _VARYING.sub("", text) or None


def speaks_of_an_account(wording: str) -> bool:
    """Many servers report no usage at all, so that alone is no reason for a test call."""
    return bool(_OF_AN_ACCOUNT.search(wording))


class _Seen(Struct):
    suspect: str | None = None  # the latest wording that a client's call got
    tested: str | None = None  # that of the latest test call
    notice: str | None = None  # the latest that both got
    never_counts: bool = False


class Notices:
    def __init__(self) -> None:
        self._seen: BoundedDict[str, _Seen] = BoundedDict(MAX_TARGETS)

    def needs_test_call(self, deployment: Deployment, wording: str) -> bool:
        """A server that counts no tokens on a good day is tested again only when it repeats itself."""
        seen = self._seen.setdefault(deployment.name, _Seen())
        is_repeat, seen.suspect = wording == seen.suspect, wording
        return wording != seen.tested and (is_repeat or not seen.never_counts or speaks_of_an_account(wording))

    def is_notice(self, deployment: Deployment, wording: str) -> bool:
        seen = self._seen.setdefault(deployment.name, _Seen())
        if wording == seen.tested:
            seen.notice = wording
        return wording == seen.tested

    def judge_test_call(self, deployment: Deployment, answer: Answer) -> None:
        """A test call that gets the notice has failed, so the target is skipped until the notice ends."""
        seen = self._seen.setdefault(deployment.name, _Seen())
        seen.tested = wording_of(answer)
        if seen.tested and seen.tested in (seen.suspect, seen.notice):
            seen.notice = seen.tested
            raise notice_error()
        seen.never_counts = not (answer.usage.input or answer.usage.output)
