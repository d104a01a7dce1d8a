"""The priority file's budgets, and where its spend and other lasting state are kept."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from gateway.config.includes import NamesInAnyCase
from gateway.config.problems import KeyPath, SettingError
from gateway.config.schema import ClientSettings, Settings, SharedStateSettings
from gateway.history.sqlite_store import SqliteHistoryStore
from gateway.history.store import HistoryStore
from gateway.routes import Route, Target, digest
from gateway.spend.budgets import Budget
from gateway.spend.ledger import Spender
from gateway.spend.pricing import unpriced
from gateway.spend.sqlite_store import SqliteSpendStore
from gateway.spend.store import SpendStore
from gateway.state.sqlite import SqliteDurableStore
from gateway.state.store import DurableStore


def budgets_of(settings: Settings) -> dict[Spender, Budget]:
    given = {Spender("client", name): client.budget for name, client in settings.clients.items()}
    given |= {Spender("team", name): team.budget for name, team in settings.teams.items()}
    given |= {Spender("provider", name): provider.budget for name, provider in settings.providers.items()}
    return {spender: Budget(budget.amount, budget.per) for spender, budget in given.items() if budget}


def unpriced_budgets(routes: Iterable[Route], settings: Settings) -> list[SettingError]:
    """A target with no price would use up no budget, however much it was called."""
    budget_paths: dict[Target, KeyPath] = {}
    clients = _clients_with_budgets(settings)
    for route in routes:
        users = (path for path, client in clients if _may_use(client, route))
        of_client = next(users, None)
        for target in route.targets:
            has_own = settings.providers[target.provider].budget
            path = ("providers", target.provider, "budget") if has_own else of_client
            if path and target.enabled:
                budget_paths[target] = path
    return [SettingError(budget_paths[target], _no_price(target)) for target in unpriced(budget_paths)]


def _clients_with_budgets(settings: Settings) -> list[tuple[KeyPath, ClientSettings]]:
    """Each with the place of its own budget, or else of its team's."""
    teams = NamesInAnyCase(settings.teams)
    found: list[tuple[KeyPath, ClientSettings]] = []
    for name, client in settings.clients.items():
        team = teams.find(client.team or "")
        if client.budget:
            found.append((("clients", name, "budget"), client))
        elif team and settings.teams[team].budget:
            found.append((("teams", team, "budget"), client))
    return found


def _may_use(client: ClientSettings, route: Route) -> bool:
    return client.routes is None or route.name.lower() in map(str.lower, client.routes)


def _no_price(target: Target) -> str:
    return (
        f"cannot count {target} in route '{target.route}', which has no known price;"
        " give that target 'price: {input: ..., output: ...}' per million tokens"
    )


def state_folder(given: str | None, priority_file: Path | None, environ: Mapping[str, str]) -> Path:
    """By default each priority file has its own, so that two gateways share no budget by accident."""
    home = Path(environ.get("HOME") or os.path.expanduser("~"))
    if priority_file is None:
        return _state_home(home, environ) / "llm-gateway" / "no-file"
    path = Path(os.path.abspath(priority_file))  # links are not followed, since a deployment moves them
    if given is None:
        return _state_home(home, environ) / "llm-gateway" / f"{path.stem}-{digest(ascii(str(path)))}"
    folder = Path(given)
    return home.joinpath(*folder.parts[1:]).absolute() if folder.parts[:1] == ("~",) else path.parent / folder


def spend_store(shared_state: SharedStateSettings | None, folder: Path) -> SpendStore:
    if shared_state is None:
        return SqliteSpendStore(folder)
    from gateway.spend.redis_store import RedisSpendStore  # needs an extra

    return RedisSpendStore(**shared_state.model_dump())


def durable_store(shared_state: SharedStateSettings | None, folder: Path) -> DurableStore:
    if shared_state is None:
        return SqliteDurableStore(folder)
    from gateway.state.redis_durable import RedisDurableStore  # needs an extra

    return RedisDurableStore(**shared_state.model_dump())


def history_store(shared_state: SharedStateSettings | None, folder: Path) -> HistoryStore:
    if shared_state is None:
        return SqliteHistoryStore(folder)
    from gateway.history.redis_store import RedisHistoryStore  # needs an extra

    return RedisHistoryStore(**shared_state.model_dump())


def _state_home(home: Path, environ: Mapping[str, str]) -> Path:
    chosen = Path(environ.get("XDG_STATE_HOME", ""))
    return chosen if chosen.is_absolute() else home.absolute() / ".local" / "state"
