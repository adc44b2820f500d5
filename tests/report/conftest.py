from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpudm


class Page(HTMLParser):
    """What a browser would show of a report."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.by_tag = [], [], {}
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.text = "\n".join(self.texts)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if data.strip():
            self.texts.append(data)
            self.by_tag.setdefault(self.tags[-1][0], []).append(data)


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch):
    """Three groups of customers, saved as shop.csv."""
    monkeypatch.chdir(tmp_path)
    rng, group = np.random.default_rng(0), np.arange(150) % 3
    frame = pd.DataFrame(
        {
            "code": [f"{row:05}" for row in range(150)],
            "income": (30_000 + 20_000 * group + rng.normal(0, 2000, 150)).round(2),
            "age": (60 - 15 * group + rng.normal(0, 2, 150)).round(),
            "region": np.array(["north", "south", "west"])[group],
            "left": np.where(group + rng.normal(0, 0.5, 150) > 1.5, "yes", "no"),
        }
    )
    frame.to_csv("shop.csv", index=False)
    return frame


@pytest.fixture
def run():
    def call(task, *models, data=None, **keys):
        data = data or {"path": "shop.csv", "id": "code", "target": "left"}
        return gpudm.run({"task": task, "data": data, "models": list(models), "device": "cpu"} | keys, "run")

    return call


@pytest.fixture
def table():
    return lambda name: pd.read_csv(f"run/tables/{name}.csv", dtype={"code": str})


@pytest.fixture
def page():
    return lambda folder="run": Page(Path(folder, "report.html"))
