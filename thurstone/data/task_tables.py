"""The canonical tables of the tasks other than pairs, in the layouts that the reader accepts."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from thurstone.settings import Task


def tabulate_task(
    task: Task,
    names: pd.DataFrame,
    labels: np.ndarray,
    stimuli: Int[np.ndarray, "rows slots"],
    counts: Float[np.ndarray, "rows 3"],
    num_ranked: Int[np.ndarray, " rows"] | None,
) -> pd.DataFrame:
    """Adds the stimuli and the response of each trial to `names`, its observer and group."""
    rows, outcomes = np.nonzero(counts)
    repeats = np.rint(counts[rows, outcomes]).astype(int)
    rows, outcomes = np.repeat(rows, repeats), np.repeat(outcomes, repeats)
    table = names.iloc[rows].reset_index(drop=True)
    cells = np.append(labels, "")[stimuli[rows]]
    if task == "differences":
        columns = dict(zip(["s2", "s1", "s4", "s3"], cells.T, strict=True))
        return table.assign(**dict(sorted(columns.items())), Response=outcomes // 2)
    if task == "best-worst":
        items = {f"item{slot}": column for slot, column in enumerate(cells.T, 1)}
        return table.assign(**items, best=cells[:, 0], worst=cells[:, 1])
    assert num_ranked is not None
    trials, slots = np.nonzero(stimuli[rows] >= 0)
    # The last stimulus of a complete ranking is no choice, but it has a rank.
    num_choices = num_ranked[rows][trials]
    is_complete = num_choices + 1 == np.bincount(trials)[trials]
    ranks = pd.Series(slots + 1, dtype="Int64").where((slots < num_choices) | is_complete)
    table = table.iloc[trials].reset_index(drop=True)
    return table.assign(trial=trials + 1, stimulus=cells[trials, slots], rank=ranks)
