"""The manual's examples run, its links lead somewhere, and its reference is current."""

import re
import runpy
from pathlib import Path

import pytest
import yaml

from gpudm.experiment.config.catalogue import entries

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *(ROOT / "docs").rglob("*.md")])


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts/write_reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["text"]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_paths_that_a_page_names_exist(page):
    """A page may leave out a path's first folders. Capitals, as in TASK, stand for any name."""
    folders = ("gpudm", "tests", "scripts", "configs", "docs", ".ci")
    starts = {*folders, *(path.name for path in (ROOT / "gpudm").iterdir() if path.is_dir())}
    for path in re.findall(r"`([\w.]+/[\w./*]*)[`:]", page.read_text(encoding="utf-8")):
        if path.split("/")[0] in starts or path.endswith(".py"):
            pattern = re.sub(r"[A-Z]+(?![\w]*\.md)", "*", path.rstrip("/"))
            assert any(ROOT.glob(pattern)) or any((ROOT / "gpudm").rglob(pattern)), path


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_page_and_its_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]


def test_every_model_is_named_beyond_the_reference():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES if page.name != "reference.md")
    models = [one["name"] for one in entries() if one["kind"] == "model" and one["tasks"] != ["describe"]]
    assert [name for name in models if not re.search(rf"[` ]{name}[`:]", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_configs_on_a_page_name_real_methods_and_parameters(page):
    known = {one["name"]: one["parameters"] for one in entries()} | {"centroid_distance": ["power"]}
    for block in re.findall(r"```yaml\n(.*?)```", page.read_text(encoding="utf-8"), re.S):
        config = yaml.load(block, yaml.BaseLoader)
        lists = [config] if isinstance(config, list) else map(config.get, ("models", "prepare", "metrics"))
        for item in (item for items in lists for item in items or ()):
            ((name, parameters),) = ({item: {}} if isinstance(item, str) else item).items()
            assert set(parameters) <= set(known[name]), name
