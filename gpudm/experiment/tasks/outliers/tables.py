"""The rows from strangest to most ordinary, and the columns that make the first ones unusual."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from gpudm.backend import Array
from gpudm.backend.memory import is_spilling, map_tiles, spill_if_large, zeros
from gpudm.backend.threads import parallel_map, spans, thread_count
from gpudm.experiment.plan.stages import PreparedStage
from gpudm.experiment.store.finished import FinishedRun
from gpudm.experiment.task import Answers
from gpudm.experiment.tasks._columns import as_points, in_words, level_codes, sample_of
from gpudm.experiment.tasks._curves import MOST_CURVES, curves_of
from gpudm.report.run import Record

_MOST_EXPLAINED = 1000
_MOST_SHOWN = 50
_MOST_SHOWN_COLUMNS = 30
_ORDINARY_ROWS = 2000
_SIMILAR_ROWS = 9
_CATEGORY_SPREAD = 0.5  # that of an even split, so that similar rows mostly share a row's categories
_MOST_REASONS = 3
_LEAST_SHARE = 0.2  # of the first reason's part in the squared distance
_MOST_HISTOGRAMS = 4
_BINS = 40


def answers(done: FinishedRun[PreparedStage]) -> Answers:
    """The best trial sets the order. Where no labels say which is best, the mean rank does."""
    run = done.run
    by_model, votes = _ranks_by_model(done)
    # A top-n search ties all other rows at a middling rank, which would bury what other detectors find.
    whole = dict.fromkeys(one["model"] for one in run.succeeded if not one.get("scores_top_only"))
    mean_rank = map_tiles(lambda *ranks: np.mean(ranks, axis=0), *map(by_model.get, whole or by_model))
    is_combined = run.best is None and len(run.succeeded) > 1
    scores = spill_if_large(-mean_rank) if is_combined else done.output(done.shown, "scores")
    order = spill_if_large(np.argsort(-scores, stable=True))
    flags = 2 * votes > len(by_model) if is_combined else done.output(done.shown, "flags") > 0
    columns: dict[str, Any] = {"rank": spill_if_large(np.arange(1, len(order) + 1))}
    columns |= {} if is_combined else {"score": spill_if_large(scores[order])}
    columns |= {"flagged": flags[order].astype(np.int8), "unusual_in": _reasons(done, order, flags)}
    if len(run.succeeded) > 1:
        apart = {f"{model}_rank": ranks for model, ranks in by_model.items()} if len(by_model) > 1 else {}
        columns |= {
            name: spill_if_large(ranks[order].round(1))
            for name, ranks in ({"mean_rank": mean_rank} | apart).items()
        }
    table = done.with_source_columns(columns, order)
    listed = [name for name in table.column_names if name not in {f"{model}_rank" for model in by_model}]
    top = table.select(listed[:_MOST_SHOWN_COLUMNS])[:_MOST_SHOWN]
    facts = {
        "is_combined": is_combined,
        "n_flagged": flags.sum(),
        "top": {name: _as_written(top[name]) for name in top.column_names},
        "histograms": {
            run.label(one): _histogram(done, one) for one in run.best_per_model[:_MOST_HISTOGRAMS]
        },
    }
    if (truth := done.table.truth.get("is_positive")) is not None:
        leaders = run.best_per_model[:MOST_CURVES]
        labelled = done.table.truth.get("labelled", slice(None))
        each = map if is_spilling() else parallel_map
        curves = each(
            lambda trial: curves_of(truth[labelled], done.output(trial, "scores")[labelled]), leaders
        )
        facts["curves"] = dict(zip(map(run.label, leaders), curves, strict=True))
        facts["known"] = {"all": truth.sum(), "flagged": truth[flags].sum()}
    return Answers({"outliers": table}, facts)


def _as_written(cells: Any) -> list[Any]:
    """float32 values would gain false digits as Python's floats."""
    return list(
        (cells.cast(pa.string()).cast(pa.float64()) if cells.type == pa.float32() else cells).to_pylist()
    )


def _ranks(scores: Array) -> Array:
    """1 is the strangest. Equal scores share the mean of their places."""
    order = spill_if_large(np.argsort(-scores))
    ordered = spill_if_large(scores[order])
    edges = spill_if_large(np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1], True]))
    ranks = zeros(scores.shape)
    ranks[order] = np.repeat((edges[:-1] + edges[1:] + 1) / 2, np.diff(edges))
    return ranks


def _ranks_by_model(done: FinishedRun[PreparedStage]) -> tuple[dict[str, Array], Array]:
    """Each model's mean rank over its trials, and how many models flag each row.

    A model counts once however many of its settings were swept.
    """
    trials: dict[str, list[Record]] = defaultdict(list)
    for trial in done.run.succeeded:
        trials[trial["model"]].append(trial)

    def of_trial(trial: Record) -> tuple[Array, Array]:
        return _ranks(done.output(trial, "scores")), done.output(trial, "flags")

    n_rows, every = len(done.dataset.features), done.run.succeeded
    ranks, votes = {model: zeros((n_rows,)) for model in trials}, zeros((n_rows,))
    for start, stop in spans(len(every), 1 if is_spilling() else 2 * thread_count()):
        some = every[start:stop]
        for trial, (own, flags) in zip(some, parallel_map(of_trial, some), strict=True):
            ranks[trial["model"]] += own
            votes += flags / len(trials[trial["model"]])
    return {
        model: spill_if_large(total / len(trials[model])) for model, total in ranks.items()
    }, spill_if_large(votes.round(9))


def _reasons(done: FinishedRun[PreparedStage], order: Array, flags: Array) -> Any:
    """Where each of the first rows differs most from the ordinary rows nearest to it.

    Unlike a distance from each column's mean, this also explains a row whose values are odd only together.
    """
    dataset, columns = done.dataset, done.dataset.columns
    n_strange = min(max(int(flags.sum()), min(_MOST_SHOWN, len(order) // 10), 1), len(order) // 2)
    strange, ordinary = order[: min(n_strange, _MOST_EXPLAINED)], sample_of(order[n_strange:], _ORDINARY_ROWS)
    is_scaled = bool(done.folder.config.prepare)
    points, owners = as_points(dataset, np.r_[strange, ordinary], is_scaled, _CATEGORY_SPREAD)
    own, others = np.split(points, [len(strange)])
    count = min(_SIMILAR_ROWS, len(ordinary))
    similar = np.argpartition((others**2).sum(axis=1) - 2 * own @ others.T, count - 1, axis=1)[:, :count]
    squares = (own - sum(others[nth] for nth in similar.T) / count) ** 2
    parts = np.add.reduceat(squares, np.searchsorted(owners, np.arange(len(columns))), axis=1)
    texts = []
    for row, peers, part in zip(strange, ordinary[similar], parts, strict=True):
        reasons = []
        for at in np.argsort(-part, stable=True)[:_MOST_REASONS]:
            if part[at] > _LEAST_SHARE * part.max():
                values = (dataset.features[row, at], _usual(dataset.features[peers, at], columns[at]))
                ours, theirs = in_words(dataset, columns[at], *values)
                reasons += [f"{columns[at].name} = {ours} (similar rows: {theirs})"] * (ours != theirs)
        texts.append("; ".join(reasons) or None)
    return pa.chunked_array([pa.array(texts, pa.string()), pa.nulls(len(order) - len(texts), pa.string())])


def _usual(values: Array, column: Any) -> float:
    present = np.sort(values[~np.isnan(values)])
    if not len(present):
        return np.nan
    if column.is_nominal:
        return float(np.bincount(level_codes(present, column))[: len(column.levels)].argmax())
    return float(present[len(present) // 2])


def _histogram(done: FinishedRun[PreparedStage], trial: Record) -> dict[str, Array]:
    """A few wild scores would squeeze all others into one bar, so the last bar takes what lies beyond."""
    scores, flags = (
        done.output(trial, "scores").astype(np.float64, copy=False),
        done.output(trial, "flags") > 0,
    )
    low, high = scores.min(), scores.max()
    bulk = np.quantile(scores[sample_of(len(scores), 20_000)], 0.99)
    end = min(high, low + 4 * (bulk - low)) if bulk > low else high
    width = (end - low) / _BINS or abs(low) / _BINS or 1.0
    bars = np.minimum((scores - low) / width, _BINS - 1).astype(np.intp)
    counts = np.bincount(bars + _BINS * flags, minlength=2 * _BINS).reshape(2, _BINS)
    return {"edges": low + width * np.arange(_BINS + 1), "ordinary": counts[0], "flagged": counts[1]}
