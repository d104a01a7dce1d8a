from pathlib import Path

from matplotlib.figure import Figure


def plot(cpu_ms: dict[str, dict[str, float | None]], file: Path) -> None:
    """One panel for each load, with a dot for each proxy that serves it, on a logarithmic axis."""
    figure = Figure(figsize=(14, 2.6), layout="constrained")
    for axes, (load, figures) in zip(figure.subplots(1, len(cpu_ms), sharey=True), cpu_ms.items(), strict=True):
        served = [(row, name, value) for row, (name, value) in enumerate(figures.items()) if value is not None]
        for row, name, value in served:
            axes.scatter(value, row, s=60, zorder=2, c="#157a45" if "gateway" in name else "#7a828e")
            axes.annotate(f"{float(f'{value:.3g}'):,g}", (value, row), xytext=(8, -3.5), textcoords="offset points")
        values = [value for _, _, value in served]
        axes.set_yticks(range(len(figures)), list(figures))
        axes.set(
            title=load,
            xscale="log",
            xlabel="CPU per request, ms",
            xlim=(min(values) / 2, max(values) * 6),
            ylim=(len(figures) - 0.5, -0.5),
        )
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(axis="x", which="minor", labelbottom=False)
        axes.grid(axis="x", color="#e1e4e9")
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file, dpi=100)
