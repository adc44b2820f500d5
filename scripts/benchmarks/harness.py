"""Time gpudm beside its peers, check that the answers agree, and report.

A workload is a module in cpu/ or gpu/ whose `cases()` yields `Case`s.
"""

import argparse
import json
import pkgutil
import re
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.markup import escape
from rich.table import Table

# A peer this slow is timed once: warming up and repeating would not change the comparison.
SLOW_SECONDS = 2.0


@dataclass
class Contest:
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    agree: Callable[[Any, Any], bool]  # (our answer, a peer's)
    verify: Callable[[Any], bool] | None = None  # our answer against an oracle, where no peer is exact
    per: int = 1  # report the time of one of this many steps
    peak_bytes: Callable[[], int] | None = None  # measures our memory, in a run of its own


@dataclass
class Case:
    name: str
    set_up: Callable[[], Contest]
    target_ratio: float | None = None  # to the fastest peer that agrees
    target_seconds: float | None = None
    peer_targets: dict[str, float] = field(default_factory=dict)  # to named peers
    target_bytes: int | None = None


def parser(description: str, default_out: str) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument(
        "pattern", nargs="?", default="", help="run only cases whose name matches this regex"
    )
    arguments.add_argument("--out", type=Path, default=Path(default_out), help="JSON file to write")
    arguments.add_argument("--no-peers", action="store_true", help="time gpudm alone")
    return arguments


def find_cases(folder: str, pattern: str) -> Iterator[Case]:
    for module in pkgutil.iter_modules([str(Path(__file__).parent / folder)]):
        for case in import_module(f"benchmarks.{folder}.{module.name}").cases():
            if re.search(pattern, case.name):
                yield case


def timed(function: Callable[[], Any], wait: Callable[[], None], may_skip_repeats: bool) -> tuple[float, Any]:
    """The warm median of three runs (of seven, if they are quick), and the answer."""

    def once() -> tuple[float, Any]:
        wait()
        start = time.perf_counter()
        answer = function()
        wait()
        return time.perf_counter() - start, answer

    seconds, answer = once()
    if may_skip_repeats and seconds > 3 * SLOW_SECONDS:
        return seconds, answer
    seconds, answer = once()
    repeats = 0 if may_skip_repeats and seconds > SLOW_SECONDS else 6 if seconds < 0.1 else 2
    return statistics.median([seconds, *(once()[0] for _ in range(repeats))]), answer


def measure(case: Case, with_peers: bool, wait: Callable[[], None] = lambda: None) -> dict[str, Any]:
    contest = case.set_up()
    seconds, answer = timed(contest.ours, wait, may_skip_repeats=False)
    peers = {}
    for name, peer in contest.peers.items() if with_peers else ():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                peer_seconds, peer_answer = timed(peer, wait, may_skip_repeats=True)
            except Exception as error:
                peers[name] = {"error": f"{type(error).__name__}: {error}"[:200]}
                continue
        same = bool(contest.agree(answer, peer_answer))
        peers[name] = {
            "seconds": peer_seconds / contest.per,
            "ratio": peer_seconds / seconds,
            "same_answer": same,
        }
    ratios = [peer["ratio"] for peer in peers.values() if peer.get("same_answer")]
    answered = any("ratio" in peer for peer in peers.values())
    checked = bool(contest.verify(answer)) if contest.verify else bool(ratios) if answered else None
    goals = [
        peers[name]["ratio"] >= goal
        for name, goal in case.peer_targets.items()
        if "ratio" in peers.get(name, {})
    ]
    if case.target_ratio and ratios:
        goals.append(min(ratios) >= case.target_ratio)
    if case.target_seconds:
        goals.append(seconds / contest.per <= case.target_seconds)
    peak = contest.peak_bytes() if contest.peak_bytes else None
    if case.target_bytes and peak:
        goals.append(peak <= case.target_bytes)
    return {
        "case": case.name,
        "peak_bytes": peak,
        "seconds": seconds / contest.per,
        "answer_checked": checked,
        "ratio": min(ratios, default=None),
        "target": {
            "ratio": case.target_ratio,
            "seconds": case.target_seconds,
            "peers": case.peer_targets,
            "bytes": case.target_bytes,
        },
        "met": all(goals) if goals else None,
        "peers": peers,
    }


def save(report: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps(report, indent=1) + "\n", encoding="utf-8")


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{seconds * 1e3:.3g} ms"


def show(results: list[dict[str, Any]]) -> None:
    table = Table(
        "Case", "gpudm", "Peers (* gave another answer)", "Ratio", "Target", "Met", "Answer", box=None
    )
    for result in results:
        peers = [
            f"{name} {_duration(peer['seconds'])}{'' if peer['same_answer'] else '*'}"
            if "seconds" in peer
            else f"{name} failed"
            for name, peer in result["peers"].items()
        ]
        target = result["target"]
        goals = [f"{target['ratio']:g}x"] if target["ratio"] else []
        goals += [_duration(target["seconds"])] if target["seconds"] else []
        goals += [f"{goal:g}x {name}" for name, goal in target["peers"].items()]
        goals += [f"{target['bytes'] / 1e6:.0f} MB"] if target["bytes"] else []
        peak = f", {result['peak_bytes'] / 1e6:.0f} MB" if result["peak_bytes"] else ""
        table.add_row(
            escape(result["case"]),
            _duration(result["seconds"]) + peak,
            ", ".join(peers),
            f"{result['ratio']:.1f}x" if result["ratio"] else "",
            ", ".join(goals),
            {True: "yes", False: "NO", None: ""}[result["met"]],
            {True: "right", False: "WRONG", None: ""}[result["answer_checked"]],
        )
    Console(width=220).print(table)
