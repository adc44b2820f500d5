"""The combinations of array library, device and kernel body that tests run on.

With GPUDM_TEST_CUDA=1 they are the real card's; scripts/gpu_check sets that.
"""

import os
import re
import warnings
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from gpudm.backend import HOST, Placement
from gpudm.backend.devices import count_gpus
from gpudm.kernels.dispatch import use_body

ON_CUDA = os.environ.get("GPUDM_TEST_CUDA") == "1"


def runs_on_a_card(path):
    return re.search(r"engine|\(card\b", path.read_text(encoding="utf-8")) is not None


@dataclass(frozen=True)
class Engine:
    place: Placement
    body: str
    stands_in: bool = False

    def __str__(self):
        if self.stands_in:
            return f"{self.place.backend}-{self.body}-stand-in"
        return "interpreter" if self.interpreted else f"{self.place.backend}-{self.body}"

    @property
    def interpreted(self):
        return self.body == "gpu" and (self.stands_in or not self.place.is_gpu)

    def put(self, array):
        return None if array is None else self.place.put(np.asarray(array))

    @contextmanager
    def running(self):
        with ExitStack() as stack:
            stack.enter_context(use_body(self.body))
            stack.enter_context(warnings.catch_warnings())
            # A silent retreat to the portable body would make a Triton test prove nothing.
            warnings.filterwarnings("error", message=".*portable kernels ran.*")
            if self.stands_in:
                from tests.support.stand_ins import standing_in

                stack.enter_context(standing_in())
            elif self.interpreted:
                from tests.support.triton_interpreter import interpreting

                stack.enter_context(interpreting())
            yield


SMALL = Engine(HOST, "small")
INTERPRETER = Engine(Placement("torch", "cpu"), "gpu")
STAND_INS = [Engine(Placement(backend, "cuda:0"), "portable", True) for backend in ("torch", "cupy")]

if ON_CUDA:
    REAL_ENGINES = [
        Engine(Placement(backend, "cuda:0"), body)
        for backend in ("torch", "cupy")
        if count_gpus(backend)[0]
        for body in ("gpu", "portable")
    ]
else:
    REAL_ENGINES = [
        Engine(HOST, "portable"),
        Engine(HOST, "cpu"),
        Engine(Placement("torch", "cpu"), "portable"),
        Engine(Placement("strict", "device1"), "portable"),  # refuses hidden copies to the host
    ]
