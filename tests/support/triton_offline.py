"""Compile the kernels that a launcher would run, for a card that is not there."""

import json
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from importlib import import_module
from typing import NamedTuple
from unittest import mock

import triton
from triton.backends.compiler import GPUTarget

from gpudm.kernels._triton import launcher
from gpudm.kernels.dispatch import use_body
from gpudm.kernels.precision import current_precision

# Shared memory that one program may use, by compute capability.
SHARED_MEMORY = {80: 163 << 10, 86: 99 << 10, 90: 227 << 10, 120: 99 << 10}


class Compiled(NamedTuple):
    name: str
    options: dict
    shared: int
    registers: int
    spilled: int
    ptx: str
    cubin: bytes
    precision: str

    @property
    def tensor_cores(self):
        return "mma." in self.ptx or "wgmma" in self.ptx

    @property
    def float64_in_main_loop(self):
        """Float64 arithmetic and conversions between the ends of the longest backward branch."""
        labels = {found[1]: found.start() for found in re.finditer(r"^(\$L__BB\w+):", self.ptx, re.MULTILINE)}
        branches = re.finditer(r"\bbra(?:\.uni)?\s+(\$L__BB\w+)", self.ptx)
        loop = max((self.ptx[labels[branch[1]] : branch.end()] for branch in branches), key=len, default="")
        return len(re.findall(r"\s(?!ld\.|st\.|mov\.|selp\.)\w+\.(?:\w+\.)*f64\b", loop))


class _AbsentCard:
    def __init__(self, capability):
        self.capability = capability

    def get_current_device(self):
        return self.capability

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)


def cuobjdump(cubin, option):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        return subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, option, file.name], text=True)


@contextmanager
def compiling_for(capability):
    """Inside, GPU bodies compile their launches and run none. Yields the list of what was compiled."""
    compiled = []

    def compile_only(kernel, grid, *arguments, **options):
        built = kernel.run(*arguments, grid=grid, warmup=True, **options)
        cubin = built.asm["cubin"]
        usage = dict(re.findall(r"(\w+):(\d+)", cuobjdump(cubin, "--dump-resource-usage")))
        resources = built.metadata.shared, int(usage["REG"]), int(usage["STACK"]) + int(usage["LOCAL"])
        compiled.append(
            Compiled(built.name, options, *resources, built.asm["ptx"], cubin, current_precision())
        )

    with (
        mock.patch.object(triton.runtime.driver, "_active", _AbsentCard(capability)),
        mock.patch.object(launcher, "launch", compile_only),
        mock.patch.object(launcher, "card", lambda _: launcher.Card(4, SHARED_MEMORY[capability])),
        use_body("gpu"),
    ):
        yield compiled


def main(module, capability):
    with compiling_for(int(capability)) as compiled:
        import_module(f"tests.kernels.launches.{module}").launch_every_shape()
    distinct = {kernel.cubin: kernel for kernel in compiled}.values()
    fields = (
        "name",
        "options",
        "shared",
        "registers",
        "spilled",
        "tensor_cores",
        "precision",
        "float64_in_main_loop",
    )
    print(
        json.dumps([{field: getattr(kernel, field) for field in fields} for kernel in distinct], default=str)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
