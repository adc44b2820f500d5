"""The rows from strangest to most ordinary, and the columns that make the first ones unusual."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from gpudm.backend import Array
from gpudm.backend.memory import is_spilling, map_tiles, spill_if_large, zeros
from gpudm.backend.threads import parallel_map, spans, thread_count
from gpudm.core.rows import sample_of
from gpudm.experiment.plan.stages import PreparedStage
from gpudm.experiment.store.finished import FinishedRun
from gpudm.experiment.task import Answers
from gpudm.experiment.tasks._curves import MOST_CURVES, curves_of
from gpudm.experiment.tasks._texts import can_compare_pairs, near_duplicates, nearest_rows
from gpudm.experiment.tasks.outliers.reasons import MOST_SHOWN, count_explained, explained, ordinary_rows
from gpudm.report.run import Record
from gpudm.report.spreadsheet import part_of

_MOST_SHOWN_COLUMNS = 30
_MOST_HISTOGRAMS = 4
_BINS = 40
_MOST_MATCHED, _MOST_PAIRS = 1000, 20


def answers(done: FinishedRun[PreparedStage]) -> Answers:
    """The best trial, whose model `apply` takes, sets the order. The others add their ranks."""
    run, scores = done.run, done.output(done.shown, "scores")
    order, flags = spill_if_large(np.argsort(-scores, stable=True)), done.output(done.shown, "flags") > 0
    texts, firsts = explained(ordinary_rows(done.stage), done.dataset, order[: count_explained(flags)])
    columns: dict[str, Any] = {
        "rank": spill_if_large(np.arange(1, len(order) + 1)),
        "score": spill_if_large(scores[order]),
        "flagged": flags[order].astype(np.int8),
        "unusual_in": pa.chunked_array([texts, pa.nulls(len(order) - len(texts), pa.string())]),
    }
    tables = {}
    if done.dataset.vectors and len(order) > 1:
        matched = order[: min(max(1, count_explained(flags)), _MOST_MATCHED)]
        for name, values in nearest_rows(done.dataset, matched).items():
            columns[name] = pa.chunked_array([values, pa.nulls(len(order) - len(values), values.type)])
        if not done.dataset.without_vectors.columns:
            del columns["unusual_in"]
        if can_compare_pairs(done.dataset) and (pairs := near_duplicates(done.dataset)) is not None:
            tables["near_duplicates"] = pairs
    by_model = _ranks_by_model(done) if len(run.succeeded) > 1 else {}
    if by_model:
        # A top-n search ties all other rows at a middling rank, which would bury what other detectors find.
        whole = dict.fromkeys(one["model"] for one in run.succeeded if not one.get("scores_top_only"))
        mean_rank = map_tiles(lambda *ranks: np.mean(ranks, axis=0), *map(by_model.get, whole or by_model))
        apart = {f"{model}_rank": ranks for model, ranks in by_model.items()} if len(by_model) > 1 else {}
        columns |= {
            name: spill_if_large(ranks[order].round(1))
            for name, ranks in ({"mean_rank": mean_rank} | apart).items()
        }
    leading = order[: max(int(flags.sum()), min(MOST_SHOWN, len(order) // 10), 1)]
    table = done.with_source_columns(columns, order)
    listed = [name for name in table if name not in {f"{model}_rank" for model in by_model}]
    facts = {
        "first_reasons": dict(Counter(filter(None, firsts[: flags.sum()])).most_common(3)),
        "n_explained": len(firsts[: flags.sum()]),
        "has_gap": _has_gap(columns["score"], int(flags.sum())),
        "n_compared": len(leading),
        "agreement": {
            model: np.count_nonzero(ranks[leading] <= len(leading))
            for model, ranks in by_model.items()
            if model != done.shown["model"]
        },
        "n_flagged": flags.sum(),
        "top": {
            name: _as_written(part_of(table[name], 0, MOST_SHOWN)) for name in listed[:_MOST_SHOWN_COLUMNS]
        },
        "histograms": {
            run.label(one): _histogram(done, one) for one in run.best_per_model[:_MOST_HISTOGRAMS]
        },
    }
    if done.dataset.vectors and not can_compare_pairs(done.dataset):
        facts["has_too_many_pairs"] = True
    if tables:
        facts["near_duplicates"] = {"count": len(pairs), "first": pairs[:_MOST_PAIRS].to_pydict()}
    if (truth := done.table.truth.get("is_positive")) is not None:
        leaders = run.best_per_model[:MOST_CURVES]
        labelled = done.table.truth.get("labelled", slice(None))
        each = map if is_spilling() else parallel_map
        curves = each(
            lambda trial: curves_of(truth[labelled], done.output(trial, "scores")[labelled]), leaders
        )
        facts["curves"] = dict(zip(map(run.label, leaders), curves, strict=True))
        facts["known"] = {
            "all": truth.sum(),
            "flagged": truth[flags].sum(),
            "top": MOST_SHOWN,
            "in_top": truth[order[:MOST_SHOWN]].sum(),
        }
    return Answers({"outliers": table} | tables, facts)


def _has_gap(descending: Array, n_flagged: int) -> bool:
    """Whether the last flagged score lies a tenth further from the median than the next one."""
    last, following = (
        descending[[n_flagged - 1, n_flagged % len(descending)]] - descending[len(descending) // 2]
    )
    return bool(last > 1.1 * following)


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


def _ranks_by_model(done: FinishedRun[PreparedStage]) -> dict[str, Array]:
    """Each model's mean rank over its trials, so that it counts once however many settings were swept."""
    every = done.run.succeeded
    counts, totals = Counter(trial["model"] for trial in every), dict[str, Array]()
    for start, stop in spans(len(every), 1 if is_spilling() else 2 * thread_count()):
        some = every[start:stop]
        for trial, own in zip(
            some, parallel_map(lambda one: _ranks(done.output(one, "scores")), some), strict=True
        ):
            if trial["model"] in totals:
                totals[trial["model"]] += own
            else:
                totals[trial["model"]] = own
    return {model: spill_if_large(total / counts[model]) for model, total in totals.items()}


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
