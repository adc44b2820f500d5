"""The clusters: their sizes, what sets each apart, and how they lie."""

from collections.abc import Iterator
from typing import Any

from gpudm import plots
from gpudm.report.blocks import Block, Cell, Picture, Section, TableBlock, Text, counted, percent, told_apart
from gpudm.report.common import headline_figures, method_name, why_shown
from gpudm.report.run import Run

_VIEW_CAUTIONS = {
    "is_projected": " Clusters that overlap here may lie apart in other directions.",
    "is_map": " Like rows lie together here, but the sizes of groups and the gaps between them mean little.",
}
_FULL_SHADE = 2  # standard deviations
_DESCRIPTIONS = ("distinctive_words", "typical_rows", "set_apart_by")
_LEAST_STABLE = 0.6  # Hennig's limit
_MOST_NAMED = 5
FEWEST_IN_GROUP = 10
FEWEST_FOR_EVIDENCE = 30


def _name(cluster: int) -> str:
    return "noise" if cluster < 0 else str(cluster)


def _figure(run: Run) -> str:
    """Runs of format 1 have means."""
    return "median" if run.result["format"] > 1 else "mean"


def headline(run: Run) -> str:
    assert run.shown
    count, noise = run.shown["metrics"]["n_clusters"], run.shown["metrics"]["noise_share"]
    verdict = (run.facts.get("evidence") or {}).get("verdict")
    rows, strays = counted(run.data["rows"], "row"), run.facts.get("strays", [])
    apart = [f"{percent(noise)} that fit none"] * bool(noise)
    apart += [f"{counted(sum(strays), 'stray')} in {counted(len(strays), 'tiny cluster')}"] * bool(strays)
    count, rest = count - len(strays), f", apart from {' and '.join(apart)}" * bool(apart)
    if verdict == "cut":
        return f"The {rows} show no natural groups, but can be cut into {counted(count, 'segment')}{rest}."
    return f"The {rows} fall into {counted(count, f'{verdict} group' if verdict else 'group')}{rest}."


def doubts(run: Run) -> Iterator[str]:
    if run.data["rows"] < FEWEST_FOR_EVIDENCE:
        yield f"{counted(run.data['rows'], 'row')} are too few to tell real groups from chance."
    if not (evidence := run.facts.get("evidence")):
        return
    if evidence["verdict"] == "cut":
        yield (
            "Data with no groups in it splits about as well. The segments can still be useful, but their "
            "borders and their number are a choice."
        )
    if shaky := [name for name, value in evidence["stability"].items() if value < _LEAST_STABLE]:
        which = f"Cluster {', '.join(shaky)}" if len(shaky) == 1 else f"Clusters {', '.join(shaky)}"
        which = which if len(shaky) <= _MOST_NAMED else f"{len(shaky)} clusters"
        yield f"{which} often came out differently when the rows were drawn again; see the stability."
    if run.facts["smallest"] < min(FEWEST_IN_GROUP, run.data["rows"] / 100):
        yield f"The smallest cluster has only {counted(run.facts['smallest'], 'row')}, which may be outliers."


def _how_real(evidence: dict[str, Any]) -> str:
    clear, clear_by_chance = map(percent, evidence["clear_share"])
    width, width_by_chance = evidence["silhouette"]
    if evidence["verdict"] == "distinct":
        return (
            f"The groups are real: the rows thin out between them. Their borders are {clear} clear, against "
            f"at most {clear_by_chance} in data of the same spread with no groups."
        )
    start = {
        "overlapping": "The groups are tighter than chance makes them, but run into each other",
        "cut": "These are cuts through one cloud of rows",
    }[evidence["verdict"]]
    return (
        f"{start}: the silhouette is {width:.2f}, against up to {width_by_chance:.2f} in data of the same "
        "spread with no groups."
    )


def answer(run: Run) -> Iterator[Block]:
    assert run.shown
    evidence, count = run.facts.get("evidence"), run.shown["metrics"]["n_clusters"]
    found = f"They were found by {method_name(run.shown)}. {why_shown(run)}"
    yield Text(f"{_how_real(evidence)} {found}" if evidence else found, "lead")
    if clusters := run.facts.get("clusters"):
        table = {
            "cluster": [Cell(cluster, _name(cluster)) for cluster in clusters["cluster"]],
            "rows": clusters["size"],
            "share": [Cell(share, percent(share)) for share in clusters["share"]],
        } | {key.replace("_", " "): clusters[key] for key in _DESCRIPTIONS if key in clusters}
        notes = [f"The largest {listed} are shown."] if (listed := len(clusters["size"])) < count else []
        if "set_apart_by" in clusters:
            notes.append(f"Numbers are the cluster's {_figure(run)}, beside that of all rows.")
        if evidence:
            table["stability"] = [Cell(one, one and percent(one)) for one in clusters["stability"]]
            notes.append("Stability is how much of a cluster comes back when the rows are drawn again.")
        yield TableBlock(table, " ".join(notes), bars=["rows"])
    if view := run.facts.get("view"):
        sampled = len(view["labels"]) < run.data["rows"]
        caption = f"A sample of {len(view['labels']):,} rows." if sampled else "Each point is a row."
        caption += "".join(caution for kind, caution in _VIEW_CAUTIONS.items() if view.get(kind))
        yield Picture(lambda: plots.cluster_view(*view["xy"], view["labels"], view["axes"]), caption)
    yield from headline_figures(run, leave_out=("n_clusters", "noise_share"))
    if others := _other_counts(run):
        yield Text(f"For another number of groups, run `gpudm report RUN --trial ID`: {others}.", "note")


def _other_counts(run: Run) -> str:
    """The best trial of each of the next best counts."""
    assert run.shown
    best = {run.shown["metrics"]["n_clusters"]: run.shown["id"]}
    for summary, trials in run.ranked:
        if run.standing(summary).is_ranked:
            best.setdefault(trials[0]["metrics"]["n_clusters"], trials[0]["id"])
    return ", ".join(f"{trial} for {count}" for count, trial in sorted(list(best.items())[1:_MOST_NAMED]))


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
        f"Each cluster's {_figure(run)} or commonest value, for the columns that differ most. "
        "Orange is above that of all rows, and blue below."
    )
    yield Section("Cluster profiles", [TableBlock(table, caption)])
