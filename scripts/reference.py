"""Rewrites the tables in docs/reference that come from the code: .venv/bin/python scripts/reference.py

A page marks each one with `<!--generated:NAME-->` and `<!--end-->`. The text around them is written by hand.
"""

import argparse
import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic.fields import FieldInfo

from gateway.cli.main import COMMANDS
from gateway.config import schema
from gateway.proxy.cutoff import ShuttingDownException
from gateway.telemetry import catalog
from providers.errors import FAILOVERABLE, GatewayError

PAGES = Path(__file__).parents[1] / "docs/reference"
BLOCK = re.compile(r"<!--generated:(\w+)-->\n.*?<!--end-->", re.DOTALL)


def table(headings: list[str], rows: Iterable[list[str]]) -> str:
    def line(cells: list[str]) -> str:
        return "|" + "".join(f" {cell} |" if cell else "|" for cell in cells)

    return "\n".join([line(headings), "|---" * len(headings) + "|", *map(line, rows)])


def settings(section: str) -> str:
    model = getattr(schema, section)
    fields = {name: model.model_fields[name] for name in inspect.get_annotations(model)}  # without inherited ones
    rows = ([f"`{name}`{default_of(field)}", field.description] for name, field in fields.items())
    return table(["Setting (default)", "Meaning"], rows)


def default_of(field: FieldInfo) -> str:
    if field.is_required():
        return " (required)"
    default = field.get_default(call_default_factory=True)
    if isinstance(default, list) and default:
        return f" ({', '.join(default)})"
    return f" ({str(default).lower()})" if isinstance(default, str | int | float) else ""


def commands() -> str:
    return table(["Command", "Use it to"], ([f"`{name}`", command.summary] for name, command in COMMANDS.items()))


def options() -> str:
    commands_by_option = defaultdict(list)
    for name, command in COMMANDS.items():
        parser = argparse.ArgumentParser(add_help=False)
        command.add_arguments(parser)
        for action in parser._actions:  # argparse has no public list of a parser's arguments
            value = "" if action.nargs == 0 else action.metavar or action.dest.upper()
            usage = f"{', '.join(action.option_strings)} {value}".strip()
            commands_by_option[usage, action.help].append(name)
    rows = ([", ".join(names), f"`{usage}`", meaning] for (usage, meaning), names in commands_by_option.items())
    return table(["Commands", "Argument", "Meaning"], rows)


def metrics(kind: str) -> str:
    suffix = "_total" if kind == "Counter" else ""
    chosen = (metric for metric in catalog.BY_NAME.values() if isinstance(metric, getattr(catalog, kind)))
    rows = ([f"`{one.name}{suffix}`", ", ".join(one.labels), one.summary] for one in chosen)
    return table([kind, "Labels", "Meaning"], rows)


def errors_with_own_category(parent: type[GatewayError]) -> Iterator[type[GatewayError]]:
    for kind in parent.__subclasses__():
        if "category" in vars(kind):
            yield kind
        yield from errors_with_own_category(kind)


def errors() -> str:
    # The shutdown error is named because it is the only category that is defined outside providers.errors.
    kinds = dict.fromkeys([*errors_with_own_category(GatewayError), ShuttingDownException])
    rows = (
        [f"`{kind.category}` (`{kind.__name__}`)", kind.__doc__, str(kind.http_status), handling_of(kind)]
        for kind in kinds
    )
    return table(["Category (class)", "When", "Status", "By default"], rows)


def handling_of(kind: type[GatewayError]) -> str:
    traits = {"fails over": kind in FAILOVERABLE, "retryable": kind.is_retryable}
    return ", ".join(trait for trait, applies in traits.items() if applies)


def generate(name: str) -> str:
    """`name` is that of a function here, a kind of metric, or a class in gateway/config/schema.py."""
    if function := {"commands": commands, "options": options, "errors": errors}.get(name):
        return function()
    return metrics(name) if name in ("Counter", "Gauge", "Histogram") else settings(name)


def regenerated(page: str) -> str:
    return BLOCK.sub(lambda block: f"<!--generated:{block[1]}-->\n{generate(block[1])}\n\n<!--end-->", page)


if __name__ == "__main__":
    for path in PAGES.glob("*.md"):
        path.write_text(regenerated(path.read_text(encoding="utf-8")), encoding="utf-8")
