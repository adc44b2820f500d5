"""How a figure is rendered: fonts for any script, and compact SVG."""

import io
import re
import threading
import warnings
from functools import cache

import matplotlib
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.text import Text

_WIDE_FONTS = (
    "Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "WenQuanYi Zen Hei", "WenQuanYi Micro Hei",
    "PingFang SC", "Hiragino Sans GB", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS",
)  # fmt: skip
_MOST_VECTOR_MARKS = 400
# matplotlib takes its SVG options from process-wide settings only.
_SVG_SETTINGS = threading.Lock()


class Canvas(Figure):
    """A figure that pyplot does not know, so it is freed like any object. Notebooks show it."""

    def draw(self, renderer: RendererBase) -> None:
        if fallbacks := _installed_wide_fonts():
            for text in self.findobj(Text):
                if not text.get_text().isascii():
                    text.set_fontfamily(["DejaVu Sans", *fallbacks])
        super().draw(renderer)

    def _repr_html_(self) -> str:
        return to_svg(self)


@cache
def _installed_wide_fonts() -> list[str]:
    installed = set(fontManager.get_font_names())
    return [name for name in _WIDE_FONTS if name in installed]


def to_svg(figure: Figure, dpi: int = 110) -> str:
    """The figure as an <svg> element for an HTML page. The same figure gives the same bytes.

    Text stays text, escaped, so the browser's fonts draw any script. Crowds of marks become embedded
    pictures at `dpi`, which bounds the size.
    """
    out = io.StringIO()
    with _SVG_SETTINGS, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        # It says so of points in space, and does it all the same.
        warnings.filterwarnings("ignore", "Rasterization of .* will be ignored")
        for artist in figure.findobj(lambda each: isinstance(each, Collection | Line2D)):
            if _marks(artist) > _MOST_VECTOR_MARKS:
                artist.set_rasterized(True)
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gpudm"}):
            unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(out, format="svg", dpi=dpi, metadata=unsigned)
    document = out.getvalue()
    # The style sheet would apply to the whole page.
    element = re.sub(r"<style.*?</style>", "", document[document.index("<svg") :], count=1)
    element = element.replace("<svg", '<svg stroke-linejoin="round"', 1)
    return re.sub(r"\s*(<[^>]*>)", _compact_tag, element).strip()


def _marks(artist: Artist) -> int:
    if isinstance(artist, Line2D):
        return 0 if artist.get_marker() in ("None", "", None) else len(artist.get_path())
    assert isinstance(artist, Collection)
    return max(len(artist.get_paths()), len(artist.get_offsets()))  # type: ignore[arg-type]


def _compact_tag(match: re.Match[str]) -> str:
    # Numbered group ids would repeat between the figures of one page, and nothing refers to them.
    tag = re.sub(r'^<g id="[\w.]+_\d+"', "<g", " ".join(match[1].split()))
    tag = re.sub(r"font-family: [^;\"]*", "font-family: 'DejaVu Sans', Verdana, sans-serif", tag)
    return tag if tag.startswith("<image") else re.sub(r"(\d\.\d\d)\d+", r"\1", tag)
