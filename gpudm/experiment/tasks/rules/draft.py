"""The config that `gpudm init` drafts for baskets."""

from gpudm.data import Source
from gpudm.data.baskets.reading import guess_layout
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
    return Draft(_MODELS, data_keys=guess_layout(source))
