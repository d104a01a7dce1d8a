"""What must hold for a route's targets together: the labels that it requires, and its canaries' shares."""

from collections.abc import Iterator, Mapping

from gateway.config.problems import UNSET, SettingError
from gateway.routes import Target


def missing_labels(name: str, targets: list[Target], required_by: Mapping[str, str]) -> Iterator[SettingError]:
    """`required_by` has, for each label, the route that asks for it: this one, or one that it includes."""
    for label, requirer in required_by.items():
        lacking = [target for target in targets if label not in target.labels and UNSET not in "".join(target.labels)]
        if lacking:
            who = "requires" if requirer == name else f"includes the route '{requirer}', which requires"
            names = ", ".join(dict.fromkeys(map(str, lacking[:5])))
            fix = f"remove the target, or give the provider '{lacking[0].provider}' that label if it is true"
            yield SettingError(("routes", name), f"{who} the label '{label}', which is missing from {names}; {fix}")


def canary_mistakes(name: str, targets: list[Target]) -> Iterator[SettingError]:
    if targets and all(target.is_canary for target in targets):
        yield SettingError(("routes", name), "has only canaries; add a target for the rest of its conversations")
    if round(sum(target.canary_share or 0 for target in targets), 9) > 1:
        yield SettingError(("routes", name), "the shares of its canaries add up to more than 1")
