"""What a method needs of the contract suite. Each family declares its `TERMS` in methods/contracts/."""

from collections.abc import Callable
from dataclasses import dataclass, field

# Repeating a row is not the same draw as weighing it.
DRAWN_BY_ROW = {
    f"check_sample_weight_equivalence_on_{kind}_data": "random draws are made by row"
    for kind in ("dense", "sparse")
}


@dataclass(frozen=True)
class Terms:
    settings: dict = field(default_factory=dict)  # parameters
    excused: dict = field(default_factory=dict)  # scikit-learn's checks that cannot apply, with the reason
    table: Callable = lambda table: table  # makes the 240 x 7 sample suit the method
    needs: str = "numpy"  # an optional library, without which the method is not tested
    is_network: bool = False  # training amplifies rounding, so backends agree in ranks, not digits
