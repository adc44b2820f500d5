"""What the metrics of a stage's trials have in common."""

from typing import Any, cast

from sklearn.utils import get_tags

from gpudm.core.inputs import as_rows
from gpudm.core.streaming import StreamedRows
from gpudm.experiment.plan.stages import PreparedStage
from gpudm.experiment.plan.tables import fit_preparation, raw_features
from gpudm.proximity import Distance, DistanceName, is_geographic


def common_inputs(stage: PreparedStage) -> dict[str, Any]:
    """Trials fitted on fewer steps or on merged rows are measured on the config's preparation of all."""
    config, dataset, place = stage.config, stage.table.dataset, stage.config.place
    inputs: dict[str, Any] = dict(stage.table.truth)
    if not any({"features", "fitted_on"} & set(measure.metric.inputs) for measure in config.measures):
        return inputs
    features = stage.training.features
    if stage.training.members is not None:
        features = stage.preparation.transform(raw_features(dataset, place))
    inputs |= {
        "features": features,
        "fitted_on": features,
        # For a proximity that reads categories and original units itself.
        "uncoded": lambda: {"features": place.put(dataset.features), "columns": dataset.columns},
    }
    if get_tags(stage.trials[0].choice.build()).input_tags.pairwise:
        return inputs | {"metric": "precomputed"}
    metrics = [getattr(trial.choice.build(), "metric", None) for trial in stage.trials]
    if all(map(is_geographic, metrics)):  # as points on the globe, which has no edge at the date line
        rows = as_rows(features)
        points = rows.transformed(Distance.fit(cast(DistanceName, metrics[0]), 2, rows).embed)
        return inputs | {"features": points.stored() if isinstance(points, StreamedRows) else points.whole()}
    usual = config.preparations(stage.trials[0].seed)[0]
    if not config.asks_for_steps and len(usual) != len(stage.steps):
        inputs["features"] = fit_preparation(usual, dataset.columns, raw_features(dataset, place))[1].features
    elif stage.preparation.keeps_missing or any(column.is_nominal for column in stage.preparation.columns):
        steps = config.steps_to_numbers()
        inputs["features"] = fit_preparation(steps, stage.preparation.columns, features)[1].features
    return inputs
