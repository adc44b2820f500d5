"""The config that `gpudm init` drafts for baskets."""

from gpudm.data import Source
from gpudm.data.baskets.reading import baskets_of
from gpudm.experiment.task import Draft

_MODELS = [
    "models:",
    "  - apriori:",
    "      min_support: {sweep: [0.05, 0.02, 0.01]}   # the share of baskets that hold an itemset",
    "      min_confidence: 0.5",
    "      min_lift: 1",
    "      max_len: 4",
    "      prune_redundant: true",
]


def draft(source: Source) -> Draft:
    baskets, notes = baskets_of(source)
    return Draft(_MODELS, notes=(f"{len(baskets):,} baskets, {len(baskets.names):,} items.", *notes))
