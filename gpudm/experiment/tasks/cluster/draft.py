"""The config that `gpudm init` drafts for clusters."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import yaml

from gpudm.backend import Array
from gpudm.core.columns import Column, vector_columns
from gpudm.core.registry import METHODS
from gpudm.core.rows import sample_of
from gpudm.data import Dataset, Source, load
from gpudm.experiment.task import Draft
from gpudm.experiment.tasks._drafting import TARGET_PROMPT, encoded_shape, sweep_text
from gpudm.experiment.tasks.cluster.candidates import GMM, HDBSCAN, KMEANS, SAMPLE_ROWS, candidates
from gpudm.preprocessing import DEFAULT_STEPS, Preparation, TruncatedSVD

_SPARSE_COMPONENTS = 100
_RARE = 0.1
_FEW_VALUES = 10
_MOST_SAMPLE_CELLS = 8_000_000
# A tail is heavy where the skewness is past the usual limit, and some values are many times the typical one.
_MOST_SKEW, _MOST_TIMES_TYPICAL = 2, 10
_REASONS = {
    "recency": "days before the file's latest date, also in next month's file",
    "power_transform": "as they are, a few huge values would each be a cluster",
}

Steps = dict[str, dict[str, Any]]


def draft(source: Source) -> Draft:
    dataset = load(source, keeps_unlabelled=True)
    n_rows, width = encoded_shape(dataset)
    if dataset.is_sparse:
        return Draft(_sparse_lines(dataset), dataset, target_prompt=TARGET_PROMPT)
    sample = dataset.features[sample_of(n_rows, max(1000, min(SAMPLE_ROWS, _MOST_SAMPLE_CELLS // width)))]
    flags = sorted(_rare_flags(dataset, sample)) if source.types is None else []
    types = dict.fromkeys(flags, "nominal   # scaled, this rare flag would outweigh the rest")
    steps = _steps(dataset, sample)
    models = _model_lines(sample, dataset.columns, n_rows, steps, has_target=dataset.target is not None)
    lines = chain(_prepare_lines(steps), models)
    return Draft(lines, dataset, target_prompt=TARGET_PROMPT, types=types)


def _sparse_lines(dataset: Dataset) -> Iterator[str]:
    """Latent semantic analysis, after which every method applies."""
    sample = dataset.features[sample_of(len(dataset.table), SAMPLE_ROWS)]
    count = min(_SPARSE_COMPONENTS, *sample.shape)
    yield from ["prepare:", f"  - svd: {{n_components: {count}}}", "  - normalize", ""]
    points = TruncatedSVD(n_components=count).fit_transform(sample)
    columns, has_target = vector_columns("svd", count), dataset.target is not None
    yield from _model_lines(points, columns, len(dataset.table), {"normalize": {}}, has_target)


def _rare_flags(dataset: Dataset, sample: Array) -> set[str]:
    """Scaled as a number, a rare 1 lies so far from 0 that its rows become a cluster for that alone."""
    return {
        column.name
        for column, values in zip(dataset.columns, sample.T, strict=True)
        if column.kind == "symmetric_binary"
        and not column.levels
        and (counts := np.unique(values[~np.isnan(values)], return_counts=True)[1]).max(initial=0)
        > (1 - _RARE) * counts.sum()
    }


def _has_heavy_tail(values: Array) -> bool:
    values = values[np.isfinite(values)].astype(np.float64)
    if len(np.unique(values)) <= _FEW_VALUES:
        return False
    values /= np.median(abs(values[values != 0]))
    centred = (values - values.mean()) / np.ptp(values)
    skew = np.mean(centred**3) / np.mean(centred**2) ** 1.5
    return bool(skew > _MOST_SKEW and values.max() > _MOST_TIMES_TYPICAL)


def _steps(dataset: Dataset, sample: Array) -> Steps:
    dates = dataset.dates
    heavy = [
        column.name
        for column, values in zip(dataset.columns, sample.T, strict=True)
        if not (column.levels or column.vector or column.name in dates) and _has_heavy_tail(values)
    ]
    first = {"recency": dates, "power_transform": heavy}
    return {name: {"columns": names} for name, names in first.items() if names} | {
        name: {} for name in DEFAULT_STEPS
    }


def _prepare_lines(steps: Steps) -> list[str]:
    lines = ["prepare:"]
    for name, params in steps.items():
        if params:
            names = yaml.dump(
                params["columns"],
                default_flow_style=True,
                default_style='"',
                allow_unicode=True,
                width=math.inf,
            )
            lines += [f"  - {name}:   # {_REASONS[name]}", f"      columns: {names.strip()}"]
        else:
            lines.append(f"  - {name}")
    return [*lines, ""] if len(steps) > len(DEFAULT_STEPS) else []


def _model_lines(
    sample: Array, columns: list[Column], n_rows: int, steps: Steps, has_target: bool
) -> Iterator[str]:
    """A generator, so that a draft that is thrown away costs no trials."""
    preparation = Preparation([METHODS[name].estimator(**params) for name, params in steps.items()], columns)
    table = preparation.fit(np.where(np.isinf(sample), np.nan, sample)).features  # the run names those cells
    is_measured = not any(one.levels or one.vector for one in columns) and all(
        len(np.unique(values)) > _FEW_VALUES for values in sample.T
    )
    found = candidates(table, n_rows, has_shapes=is_measured)
    lines = [f"# {found.note}"] * bool(found.note) + ["models:"]
    for family, values in found.values.items():
        params = {family.swept: sweep_text(values, max(values))} | found.fixed(family)
        reason = {KMEANS: "round groups", GMM: "stretched or overlapping groups", HDBSCAN: "any shape"}[
            family
        ]
        text = ", ".join(f"{name}: {value}" for name, value in params.items())
        lines.append(f"  - {family.name}: {{{text}}}   # {reason}")
    silhouette = ", silhouette" * (n_rows <= SAMPLE_ROWS)  # it compares all pairs of rows
    against_target = ", ari, nmi" * has_target
    yield from [
        *lines,
        "",
        "# The first picks the best: it rewards every cluster that ends where the rows thin out.",
        f"metrics: [distinctness{silhouette}{against_target}]",
    ]
