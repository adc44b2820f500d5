"""The Numba bodies with narrower vectors than this machine's."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from gpudm.kernels._numba.simd import REGISTER_BYTES

# Without AVX, registers are 128 bits wide, as NEON's are.
PROCESSORS = {32: ("haswell", "+avx,+avx2,+fma,+bmi"), 16: ("nehalem", "+sse4.2")}


@pytest.mark.parametrize("register_bytes", PROCESSORS)
def test_kernels_pass_with_narrower_registers(register_bytes):
    if platform.machine() != "x86_64" or register_bytes >= REGISTER_BYTES:
        pytest.skip("needs an x86 processor with wider registers")
    name, features = PROCESSORS[register_bytes]
    selection = "numpy-cpu and (test_any_width or test_seed_distances) or test_int8_screen"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "-k",
        selection,
        Path(__file__).parent,
    ]
    environment = os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout[-4000:]
