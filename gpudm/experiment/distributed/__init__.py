"""A run on a Dask cluster. Only a run that asks for one imports this package."""

from importlib.util import find_spec

from gpudm.errors import InputError

if not (find_spec("distributed") and find_spec("cryptography")):
    raise InputError("Workers and schedulers need Dask. In gpudm's folder, run: pip install '.[dask]'")
