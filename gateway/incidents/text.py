"""Incidents as a person reads them in a terminal."""

from providers.wire import Json


def as_text(incident: Json) -> str:
    failed = f"{incident['failed']:,} failed"
    if incident["gave_up"]:
        failed += f", of which {incident['gave_up']:,} gave up waiting"
    rows = {
        "Began": _time(incident["began"]),
        "Ended": _end(incident),
        "Requests": f"{incident['rescued']:,} rescued, {failed}",
        "Routes": ", ".join(incident["routes"]),
        "Clients": ", ".join(incident["clients"]),
        "Also down": ", ".join(incident["failed_backups"]),
        "Extra cost": f"{incident['extra_cost']:,.4f}" + " (estimated)" * incident["cost_is_estimate"],
    }
    title = f"{incident['provider']}/{incident['model']}: {incident['category']}"
    lines = [title, *(f"  {label:12}{value}" for label, value in rows.items() if value)]
    return "\n".join(map(_printable, lines))


def _end(incident: Json) -> str:
    if incident["ended"]:
        return _time(incident["ended"])
    return "not yet" if incident["state"] == "ongoing" else f"unknown; last seen {_time(incident['last_seen'])}"


def _time(iso: str) -> str:
    return f"{iso[:10]} {iso[11:19]} UTC"


def _printable(line: str) -> str:
    """Names are users' text, and a terminal obeys control characters."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)
