"""What ran where, and why."""

import threading
from dataclasses import dataclass, field
from typing import NamedTuple

_lock = threading.Lock()


class Route(NamedTuple):
    step: str  # such as "KMeans seeding"
    ran_on: str  # "scikit-learn", or gpudm and its device
    reason: str = ""  # why it was left to scikit-learn


@dataclass(repr=False)
class Summary:
    """Prints as a table.

    Attributes
    ----------
    routes : dict
        For each (step, ran_on, reason), the number of calls and their seconds.
    """

    routes: dict[Route, tuple[int, float]] = field(default_factory=dict)

    def add(self, route: Route, calls: int, seconds: float) -> None:
        with _lock:
            earlier = self.routes.get(route, (0, 0.0))
            self.routes[route] = earlier[0] + calls, earlier[1] + seconds

    def __repr__(self) -> str:
        if not self.routes:
            return "gpudm.accel: nothing that it covers was called."
        lines = [("gpudm.accel", "Ran on", "Calls", "Seconds", "Why")]
        for (step, ran_on, reason), (calls, seconds) in sorted(self.routes.items()):
            lines.append((step, ran_on, f"{calls:,}", f"{seconds:.2f}", reason))
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        layout = "{{:<{}}}  {{:<{}}}  {{:>{}}}  {{:>{}}}  {{}}".format(*widths[:4])
        return "\n".join(layout.format(*line).rstrip() for line in lines)
