"""Lossless compression."""

import bz2
import gzip
import io
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from gpudm.backend import Array, to_host
from gpudm.core import Rows, register
from gpudm.core.columns import Column
from gpudm.core.parameters import check_value
from gpudm.errors import InputError
from gpudm.preprocessing.base import Step

Codec = Literal["gzip", "bz2"]
_CODECS: dict[str, Any] = {"gzip": gzip, "bz2": bz2}


class Compressed(NamedTuple):
    data: bytes  # a compressed npy file, or Arrow file for a data frame
    ratio: float  # the size before over the size after
    codec: Codec
    is_frame: bool

    def restore(self) -> Any:
        import pandas as pd

        file = io.BytesIO(_CODECS[self.codec].decompress(self.data))
        return pd.read_feather(file) if self.is_frame else np.load(file, allow_pickle=False)


def compress(table: Any, codec: Codec = "gzip") -> Compressed:
    """A data frame or an array as bytes, from which `restore` gives it back exactly."""
    check_value("codec", codec, Codec)
    file, is_frame = io.BytesIO(), hasattr(table, "to_feather")
    try:
        if is_frame:
            table.to_feather(file, compression="uncompressed")
        else:
            np.save(file, to_host(table), allow_pickle=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"The table cannot be stored ({error!s:.200}). Give each column one type.") from None
    data = _CODECS[codec].compress(file.getbuffer(), compresslevel=6)
    return Compressed(data, file.getbuffer().nbytes / len(data), codec, is_frame)


@register("compress")
@dataclass(eq=False, repr=False, kw_only=True)
class Compressor(Step):
    """Report how far the table compresses without loss. The rows pass unchanged.

    Parameters
    ----------
    codec : str, default='gzip'
        The compression method.

    Attributes
    ----------
    ratio_ : float
        The size before over the size after.
    """

    allows_missing = True
    takes_categories = True

    codec: Codec = "gzip"

    def _fit(self, rows: Rows, y: Any) -> None:
        self.ratio_ = compress(rows.whole(), self.codec).ratio

    def _transform(self, tile: Array) -> Array:
        return tile

    def _made(self) -> list[Column]:
        return self._chosen_columns

    def notes(self) -> list[str]:
        return [f"{self.codec} compresses the table {self.ratio_:.2f} to 1."]
