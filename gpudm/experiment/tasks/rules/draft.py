"""The config that `gpudm init` drafts for baskets."""

import json
from dataclasses import replace

import numpy as np

from gpudm.association.thresholds import suggest_thresholds
from gpudm.data import Source
from gpudm.data.baskets.reading import baskets_of
from gpudm.experiment.task import Draft

_COMMENTS = {
    "min_support": "the share of baskets that must hold a rule's items: {min_count:,} baskets",
    "min_confidence": "the share of the baskets with its 'if' that must hold its 'then'",
    "max_len": "items in a rule",
    "max_consequent": "items in its 'then'",
    "min_lift": "1 is what chance gives",
    "prune_redundant": "drop a rule if a shorter one is as confident",
    "max_p_value": "drop what chance could give, among so many rules tried",
}


def draft(source: Source) -> Draft:
    baskets, notes, without_returns = baskets_of(source)
    lines = []
    if without_returns:
        baskets, notes, _ = baskets_of(replace(source, where=without_returns))
        lines += [f"  where: {json.dumps(without_returns)}   # a return is no purchase", ""]
    params, min_count, n_rules = suggest_thresholds(baskets)
    caution = "" if "max_p_value" in params or not n_rules else " Each of them could be chance."
    lines += [
        "models:",
        f"  # These thresholds were chosen from the baskets, and give {n_rules:,} rule(s).{caution}",
    ]
    lines.append("  - apriori:")
    for name, value in params.items():
        setting = f"{name}: {setting_text(value)}"
        lines.append(f"      {setting:24} # {_COMMENTS[name].format(min_count=min_count)}")
    return Draft(lines, notes=(f"{len(baskets):,} baskets, {len(baskets.names):,} items.", *notes))


def setting_text(value: float) -> str:
    return np.format_float_positional(value, trim="-") if isinstance(value, float) else json.dumps(value)
