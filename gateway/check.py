"""`llm-gateway check`."""

from gateway.config.load import Source


def check(source: Source) -> int:
    router = source.load().router
    for route in router.routes.values():
        print(f"{route.name}: {' -> '.join(map(str, route.targets))}")
    print(f"OK: {len(router.providers)} providers, {len(router.routes)} routes")
    return 0
