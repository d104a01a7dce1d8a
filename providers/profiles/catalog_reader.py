"""The child process of `catalog.look_up`. It reads model addresses as JSON, and writes a listing or null for each."""

import sys
from dataclasses import asdict
from decimal import Decimal
from typing import Any

import msgspec
from genai_prices import Usage, calc_price
from genai_prices.types import ConditionalPrice, ModelInfo, TieredPrices

_RATES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")


def main() -> None:
    models = [_find(**address) for address in msgspec.json.decode(sys.stdin.buffer.read())]
    sys.stdout.buffer.write(msgspec.json.encode([model and _listing(model) for model in models]))


def _find(base_url: str, vendor: str | None, model: str) -> ModelInfo | None:
    try:
        return calc_price(Usage(), model, provider_api_url=base_url).model
    except LookupError:
        if vendor is None:
            return None
    try:
        return calc_price(Usage(), model, provider_id=vendor).model
    except LookupError:
        return None


def _listing(model: ModelInfo) -> dict[str, Any]:
    periods = model.prices if isinstance(model.prices, list) else [ConditionalPrice(prices=model.prices)]
    return {
        "context_window": model.context_window,
        "deprecated": bool(model.deprecated),
        "periods": [_period(period) for period in periods],
    }


def _period(period: ConditionalPrice) -> dict[str, Any]:
    prices = {name: _rate(getattr(period.prices, f"{name}_mtok", None)) for name in _RATES}
    limits = asdict(period.constraint) if period.constraint else {}
    return {"prices": prices, **limits}


def _rate(price: Decimal | TieredPrices | None) -> dict[str, Any] | None:
    if isinstance(price, TieredPrices):
        tiers = [{"above": tier.start, "price": float(tier.price)} for tier in price.tiers]
        return {"base": float(price.base), "tiers": tiers}
    return None if price is None else {"base": float(price)}


if __name__ == "__main__":
    main()
