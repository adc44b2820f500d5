"""The fused primitives that carry all heavy work.

Each folder holds one contract (`__init__.py`) and its bodies: `portable.py` on the Array API,
`cpu.py` in Numba and `gpu.py` in Triton. `dispatch.py` picks the body.
"""
