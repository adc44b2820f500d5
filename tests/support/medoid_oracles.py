"""What R gave for tests/oracles/medoids.R."""

import json
from pathlib import Path

import pandas as pd

R = json.loads((Path(__file__).parents[1] / "oracles/medoids.json").read_text(encoding="utf-8"))
SIZES = ["S", "M", "L", "XL"]


def mixed_frame():
    return pd.DataFrame(R["mixed"]).astype({"size": pd.CategoricalDtype(SIZES, ordered=True)})
