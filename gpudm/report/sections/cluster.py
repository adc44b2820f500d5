"""The clusters: their sizes, what sets each apart, and how they lie."""

from collections.abc import Iterator
from typing import Any

from gpudm import plots
from gpudm.report.blocks import Block, Cell, Grid, Picture, Section, Text, counted, percent, told_apart
from gpudm.report.common import headline_figures, why_shown
from gpudm.report.run import Run

_VIEW_CAUTIONS = {
    "is_projected": " Clusters that overlap here may lie apart in other directions.",
    "is_map": " Like rows lie together here, but the sizes of groups and the gaps between them mean little.",
}
_FULL_SHADE = 2  # standard deviations


def _name(cluster: int) -> str:
    return "noise" if cluster < 0 else str(cluster)


def answer(run: Run) -> Iterator[Block]:
    if (trial := run.shown) is None:
        return
    count, noise = trial["metrics"]["n_clusters"], trial["metrics"]["noise_share"]
    rest = f", and left {percent(noise)} of them as noise" if noise else ""
    found = (
        f"{run.label(trial)} found {counted(count, 'cluster')} in {counted(run.data['rows'], 'row')}{rest}."
    )
    yield Text(f"{found} {why_shown(run)}", "lead")
    yield from headline_figures(run, leave_out=("n_clusters", "noise_share"))
    if clusters := run.facts.get("clusters"):
        table = {
            "cluster": [Cell(cluster, _name(cluster)) for cluster in clusters["cluster"]],
            "rows": clusters["size"],
            "share": [Cell(share, percent(share)) for share in clusters["share"]],
            "set apart by": clusters["set_apart_by"],
        }
        cut = f"The largest {listed} are shown. " if (listed := len(clusters["size"])) < count else ""
        yield Grid(table, f"{cut}Numbers are the cluster's mean, beside that of all rows.", bars=["rows"])
    if view := run.facts.get("view"):
        sampled = len(view["labels"]) < run.data["rows"]
        caption = f"A sample of {len(view['labels']):,} rows." if sampled else "Each point is a row."
        caption += "".join(caution for kind, caution in _VIEW_CAUTIONS.items() if view.get(kind))
        yield Picture(lambda: plots.cluster_view(*view["xy"], view["labels"], view["axes"]), caption)


def _shaded(profile: dict[str, Any]) -> list[Cell]:
    values = profile["values"]
    cells = zip(values, told_apart(values), profile["gaps"] or [0] * len(values), strict=True)
    return [Cell(value, text, max(-1, min(1, gap / _FULL_SHADE))) for value, text, gap in cells]


def details(run: Run) -> Iterator[Section]:
    if not (profiles := run.facts.get("profiles")):
        return
    names = (_name(one) if one < 0 else f"cluster {one}" for one in run.facts["clusters"]["cluster"])
    by_cluster = zip(*map(_shaded, profiles), strict=True)
    table = {"column": [one["column"] for one in profiles], **dict(zip(names, by_cluster, strict=True))}
    caption = (
        "Each cluster's mean or commonest value, for the columns that differ most between clusters. "
        "Orange is above the mean of all rows, and blue below."
    )
    yield Section("Cluster profiles", [Grid(table, caption)])
