from pathlib import Path

from matplotlib.figure import Figure


def plot(cpu_ms: dict[str, dict[str, float]], file: Path) -> None:
    """One panel for each load, with a dot for each proxy on a logarithmic axis."""
    figure = Figure(figsize=(13, 2.4), layout="constrained")
    for axes, (load, figures) in zip(figure.subplots(1, len(cpu_ms), sharey=True), cpu_ms.items(), strict=True):
        names, values = list(figures)[::-1], list(figures.values())[::-1]
        axes.scatter(values, names, s=60, zorder=2, c=["#157a45" if "gateway" in name else "#7a828e" for name in names])
        for name, value in zip(names, values, strict=True):
            axes.annotate(f"{value:.3g}", (value, name), xytext=(8, -3.5), textcoords="offset points")
        axes.set(
            title=load,
            xscale="log",
            xlabel="CPU per request, ms",
            xlim=(min(values) / 2, max(values) * 4),
            ymargin=0.25,
        )
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(axis="x", color="#e1e4e9")
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file, dpi=100)
