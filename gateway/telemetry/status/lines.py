"""Short lists of log lines, in which one noisy target can't push out the rest."""

from operator import itemgetter

from providers.wire import Json

REPEAT_SECONDS = 300  # a line that comes again later than this is news

_SUBJECT = ("event", "provider", "model", "state", "error_category")


def newest(lines: list[Json], limit: int, *, folding: str) -> list[Json]:
    """Like lines of the event `folding` become one: the newest, with their number and the time of the first."""
    kept: list[Json] = []
    latest: dict[tuple[object, ...], Json] = {}
    for line in sorted(lines, key=itemgetter("time"), reverse=True):
        if line["event"] != folding:
            kept.append(line)
            continue
        subject = tuple(map(line.get, _SUBJECT))
        folded = {"times": 1, "since": line["time"]} | line
        later = latest.get(subject)
        if later and later["since"] - line["time"] < REPEAT_SECONDS:
            later["times"] += folded["times"]
            later["since"] = min(later["since"], folded["since"])
        else:
            latest[subject] = folded
            kept.append(folded)
    return kept[:limit]
