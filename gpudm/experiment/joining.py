"""The step `integrate`, which works on files rather than on features."""

import pyarrow as pa

from gpudm.data import Source, read_table
from gpudm.data.readers import ArrowTable
from gpudm.experiment.config import Joining
from gpudm.preprocessing.integration import integrate


def joined_table(source: Source, joining: Joining) -> tuple[ArrowTable, list[str]]:
    """As the files spell it, so that its columns are then typed like one file's; and what to report."""
    tables = [read_table(one, as_text=True) for one in (source, *joining.sources)]
    params = {key: value for key, value in joining.step.params.items() if key != "sources"}
    table, conflicts, n_duplicates = integrate(
        [one.to_pandas().replace("", None) for one in tables], **params
    )
    sizes = ", ".join(f"{one.num_rows:,}" for one in tables)
    notes = [f"integrate made {len(table):,} rows from sources of {sizes}."]
    notes += [f"integrate dropped {n_duplicates:,} repeated row(s)."] if n_duplicates else []
    for column, found in conflicts.groupby("column", sort=False):
        *key, _, kept, rejected, _ = found.iloc[0]
        notes.append(
            f"Column '{column}': the sources disagree {len(found):,} time(s), and the first won, as for "
            f"{', '.join(map(str, key)):.60}: {kept!r:.40} over {rejected!r:.40}."
        )
    return pa.Table.from_pandas(table, preserve_index=False), notes
