"""The combinations of array library, device and kernel body that tests run on.

With GPUDM_TEST_CUDA=1 they are the real card's; scripts/gpu_check sets that.
"""

import os
import warnings
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from gpudm.backend import HOST, Placement
from gpudm.backend.devices import count_gpus
from gpudm.kernels.dispatch import use_body

ON_CUDA = os.environ.get("GPUDM_TEST_CUDA") == "1"


@dataclass(frozen=True)
class Engine:
    place: Placement
    body: str

    def __str__(self):
        return "interpreter" if self.interpreted else f"{self.place.backend}-{self.body}"

    @property
    def interpreted(self):
        return self.body == "gpu" and not self.place.is_gpu

    def put(self, array):
        return None if array is None else self.place.put(np.asarray(array))

    @contextmanager
    def running(self):
        with ExitStack() as stack:
            stack.enter_context(use_body(self.body))
            stack.enter_context(warnings.catch_warnings())
            # A silent retreat to the portable body would make a Triton test prove nothing.
            warnings.filterwarnings("error", message=".*portable kernels ran.*")
            if self.interpreted:
                from tests.support.triton_interpreter import interpreting

                stack.enter_context(interpreting())
            yield


INTERPRETER = Engine(Placement("torch", "cpu"), "gpu")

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
