"""What `gpudm init` drafts, run with --device cuda against the same on the CPU."""

from pathlib import Path

import pytest

from tests.experiment.test_on_a_card import check_apply, check_run, generated, write_csv


@pytest.mark.parametrize(
    ("task", "n_rows", "options"),
    [("cluster", 2600, []), ("outliers", 2600, []), ("classify", 400, ["--target", "y"])],
)
def test_a_drafted_job(card, cli, task, n_rows, options):
    write_csv("table.csv", *generated(n_rows))
    draft = cli("init", "table.csv", "--task", task, *options)
    assert draft.code == 0, draft.err
    Path("job.yaml").write_text(draft.out, encoding="utf-8")
    check_run(card, cli, "job.yaml")
    if task != "classify":  # two fits' probabilities agree only as far as their solver's `tol`
        check_apply(card, cli, "table.csv")
