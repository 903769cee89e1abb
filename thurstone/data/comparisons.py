"""Paired comparisons in the one form that every analysis takes."""

__lazy_modules__ = ["thurstone.core.arrays"]

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array

from thurstone.core.arrays import Pairs
from thurstone.data.graph import find_components
from thurstone.data.indexing import compact_codes, split_rows_by_code
from thurstone.data.read_report import ReadReport
from thurstone.data.screening import (
    Exclusion,
    build_missing_times_error,
    compute_rt_percentile,
    find_fast_observers,
)
from thurstone.data.task_tables import tabulate_task
from thurstone.errors import InputError, Parameter, format_names
from thurstone.settings import Task

COUNT_COLUMNS = ("first_wins", "ties", "second_wins")


@dataclass(frozen=True, eq=False, repr=False)
class Comparisons:
    """Responses, with a row per trial or per count of trials. `thurstone.read` returns one.

    Attributes:
        labels: The stimuli's labels.
        observers: The observers' names. `""` stands for rows that name no observer.
        group_names: The groups' names; `("",)` without groups.
        first: Each row's first stimulus, as an index into `labels`.
        second: Each row's second stimulus, likewise.
        observer: Each row's index into `observers`.
        group: Each row's index into `group_names`.
        counts: Each row's wins of the first stimulus, ties and wins of the second.
        response_ms: Each row's response time in milliseconds, if the source has them.
        ordered: Whether `first` was presented first, which a matrix does not record.
        read_reports: How each source was read.
        files: The files that were read, which no output may replace.
        excluded: The observers that `screen` has removed.
        notes: Warnings that every result on this data repeats.
        task: What a trial asks: `pairs`, `differences` (triads or quadruples), `rankings` or
            `best-worst`. Only `fit_model`, `sample` and `analyse` take the last three.
        others: The stimuli that follow `first` and `second` in `stimuli`.
        num_ranked: For rankings, how many leading stimuli of each row were put in order.
        covariates: The text of the source's other columns by name, for a formula. Two columns
            such as `size_left` and `size_right` are also one covariate `size`, with two columns.

    Example:
        >>> data = thurstone.read("seas.csv")
        >>> data.labels, data.num_trials
        (('breaker', 'calm', 'storm', 'swell'), 240)
    """

    labels: tuple[str, ...]
    observers: tuple[str, ...]
    group_names: tuple[str, ...]
    first: Int[np.ndarray, " rows"]
    second: Int[np.ndarray, " rows"]
    observer: Int[np.ndarray, " rows"]
    group: Int[np.ndarray, " rows"]
    counts: Float[np.ndarray, "rows 3"]
    response_ms: Float[np.ndarray, " rows"] | None = None
    ordered: bool = True
    read_reports: tuple[ReadReport, ...] = ()
    files: tuple[Path, ...] = ()
    excluded: tuple[Exclusion, ...] = ()
    notes: tuple[str, ...] = ()
    task: Task = "pairs"
    others: Int[np.ndarray, "rows others"] | None = None
    num_ranked: Int[np.ndarray, " rows"] | None = None
    covariates: Mapping[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def stimuli(self) -> Int[np.ndarray, "rows slots"]:
        """Each row's stimuli, padded with -1.

        For differences they are the higher and lower level of the first pair and then of the
        second, and `counts` says which pair differed more. A ranking starts with the highest. A
        best-worst trial starts with the best and then the worst.
        """
        others = [] if self.others is None else [self.others]
        return np.column_stack([self.first, self.second, *others])

    @property
    def name(self) -> str | None:
        """The name of the only group, or `None` if it has none or there are several."""
        if len(self.group_names) != 1:
            return None
        return self.group_names[0] or None

    @property
    def num_trials(self) -> int:
        """The number of responses, ties included."""
        return round(self.counts.sum())

    @property
    def num_observers(self) -> int:
        """The number of named observers."""
        return sum(map(bool, self.observers))

    @property
    def tie_share(self) -> float:
        """The proportion of responses that are ties."""
        return float(self.counts[:, 1].sum() / self.counts.sum())

    @property
    def reading(self) -> tuple[str, ...]:
        """`read_reports` as one line of text per source."""
        return tuple(map(str, self.read_reports))

    def __repr__(self) -> str:
        return (
            f"Comparisons(name={self.name!r}, stimuli={len(self.labels)}, "
            f"trials={self.num_trials}, observers={self.num_observers}, "
            f"groups={len(self.group_names)})"
        )

    def table(self) -> pd.DataFrame:
        """Builds the canonical table, which `thurstone.read` accepts.

        Returns:
            The columns `observer`, `group`, `first`, `second`, `first_wins`, `ties` and
            `second_wins`. Other tasks have their own layout's columns after the first two.

        Example:
            >>> data.table().to_csv("canonical.csv", index=False)
        """
        labels = np.array(self.labels)
        name_columns = {
            "observer": np.array(self.observers)[self.observer],
            "group": np.array(self.group_names)[self.group],
        }
        if self.task != "pairs":
            columns = self.stimuli, self.counts, self.num_ranked
            return tabulate_task(self.task, pd.DataFrame(name_columns), labels, *columns)
        name_columns |= {"first": labels[self.first], "second": labels[self.second]}
        count_columns = dict(zip(COUNT_COLUMNS, self.counts.T, strict=True))
        return pd.DataFrame(name_columns | count_columns)

    def to_pairs(self) -> "Pairs":
        """Converts one group to the arrays that `thurstone.core` takes.

        Returns:
            A row for each row of `table()`. The indices refer to `labels` and `observers`.

        Raises:
            InputError: If the data is not one connected group of paired comparisons.

        Example:
            >>> solution = core.solve(data.to_pairs(), len(data.labels))
        """
        check_comparisons(self)
        self.check_connected()
        first_wins, ties, second_wins = self.counts.T
        return Pairs(self.first, self.second, first_wins, ties, second_wins, self.observer)

    def wins(self) -> csr_array:
        """Builds the win matrix, in which a tie counts as half a win for each stimulus.

        Returns:
            How often the row's stimulus was chosen over the column's, in the order of `labels`.

        Example:
            >>> pd.DataFrame(data.wins().toarray(), data.labels, data.labels)
        """
        check_comparisons(self)
        wins = self.counts[:, ::2] + self.counts[:, 1:2] / 2
        winners = np.stack([self.first, self.second], axis=1)
        losers = winners[:, ::-1]
        shape = (len(self.labels), len(self.labels))
        return csr_array((wins.ravel(), (winners.ravel(), losers.ravel())), shape=shape)

    def select(
        self, rows: Bool[np.ndarray, " rows"] | Int[np.ndarray, " selected"] | slice
    ) -> Self:
        """Selects rows, and drops the stimuli, observers and groups that no longer occur.

        Args:
            rows: A boolean mask, row indices or a slice.

        Returns:
            The selected rows.

        Example:
            >>> without_ties = data.select(data.counts[:, 1] == 0)
        """
        others = None if self.others is None else self.others[rows]
        sides = np.stack(
            [self.first[rows], self.second[rows], *([] if others is None else others.T)]
        )
        # Padding takes its row's first stimulus for now, so that it retains no label.
        shown = sides if others is None else np.where(sides < 0, sides[0], sides)
        labels, (first, second, *rest) = _drop_unused_names(self.labels, shown)
        observers, observer = _drop_unused_names(self.observers, self.observer[rows])
        group_names, group = _drop_unused_names(self.group_names, self.group[rows])
        return replace(
            self,
            labels=labels,
            observers=observers,
            group_names=group_names,
            first=first,
            second=second,
            observer=observer,
            group=group,
            counts=self.counts[rows],
            response_ms=None if self.response_ms is None else self.response_ms[rows],
            others=None if others is None else np.where(others < 0, -1, np.transpose(rest)),
            num_ranked=None if self.num_ranked is None else self.num_ranked[rows],
            covariates={name: values[rows] for name, values in self.covariates.items()},
        )

    def screen(self, *, min_rt_ms: float | None = None, exclude: Iterable[str] = ()) -> Self:
        """Removes observers, whom `excluded` and every result then list.

        Args:
            min_rt_ms: Removes an observer from each group in which the 10th percentile of their
                response times is below this, in milliseconds. Wijntjes, Spoiala and de Ridder
                used 400.
            exclude: The names of observers to remove from every group.

        Returns:
            The remaining rows.

        Raises:
            InputError: If a name is unknown, an observer has no response times, or nobody remains.

        Example:
            >>> screened = data.screen(min_rt_ms=400, exclude=["pilot"])
        """
        names = [exclude] if isinstance(exclude, str) else list(exclude)
        requested = self._find_named_observers(names)
        too_fast = {} if min_rt_ms is None else self._find_fast_observers(min_rt_ms)
        reasons = too_fast | requested
        if not reasons:
            return self
        row_keys = pd.MultiIndex.from_arrays([self.group, self.observer])
        is_retained = ~row_keys.isin(list(reasons))
        if not is_retained.any():
            raise InputError("Screening leaves no observer.")
        exclusions = tuple(
            Exclusion(self.observers[observer], self.group_names[group], reason)
            for (group, observer), reason in sorted(reasons.items())
        )
        return replace(self.select(is_retained), excluded=self.excluded + exclusions)

    def pool_groups(self) -> Self:
        """Merges the groups.

        Returns:
            All rows as one unnamed group.

        Example:
            >>> thurstone.fit(data.pool_groups())
        """
        return replace(self, group_names=("",), group=np.zeros_like(self.group))

    def groups(self) -> list[Self]:
        """Splits the data into the sets that can be scaled.

        Returns:
            Each connected component of each group. A stimulus that was only compared with itself
            belongs to none.

        Raises:
            InputError: If no row of some group compares two different stimuli.

        Example:
            >>> fits = {group.name: thurstone.fit(group) for group in data.groups()}
        """
        # A slice selects without copying.
        rows_by_group = split_rows_by_code(self.group) if self.group.any() else [slice(None)]
        groups = map(self.select, rows_by_group)
        return [component for group in groups for component in group._split_components()]

    def check_connected(self) -> None:
        """Checks that the data is one group whose comparison graph is connected.

        Raises:
            InputError: If it is not.

        Example:
            >>> data.groups()[0].check_connected()
        """
        if len(self.group_names) > 1:
            raise InputError(
                f"The data holds {len(self.group_names)} groups "
                f"({format_names(self.group_names)}). "
                "Scale each of data.groups(), data.pool_groups(), or all jointly with fit_model."
            )
        if len(self.labels) < 2:
            raise InputError("No row compares two different stimuli.")
        num_components = self.component_index.max() + 1
        if num_components > 1:
            raise InputError(
                f"The comparisons form {num_components} disconnected parts. "
                "Add a pair linking them, or scale each of data.groups()."
            )

    @cached_property
    def component_index(self) -> Int[np.ndarray, " stimuli"]:
        """Each stimulus's connected component in the comparison graph of all groups."""
        if self.others is None:
            return find_components(self.first, self.second, len(self.labels))
        rows, slots = np.nonzero(self.stimuli >= 0)
        return find_components(self.first[rows], self.stimuli[rows, slots], len(self.labels))

    def _find_named_observers(self, names: list[str]) -> dict[tuple[int, int], str]:
        for name in names:
            if name not in self.observers:
                named = format_names(filter(None, self.observers)) or "none"
                raise InputError(
                    Parameter("exclude"), f": No observer is named {name!r}; there are {named}."
                )
        is_named = np.isin(self.observer, [self.observers.index(name) for name in names])
        codes = zip(self.group[is_named], self.observer[is_named], strict=True)
        return dict.fromkeys(codes, "as asked")

    def _find_fast_observers(self, min_rt_ms: float) -> dict[tuple[int, int], str]:
        percentiles_ms = compute_rt_percentile(self.response_ms, self.group, self.observer)
        if percentiles_ms.isna().any() or not self.num_observers:
            raise build_missing_times_error(self.read_reports)
        return find_fast_observers(percentiles_ms, min_rt_ms)

    def _split_components(self) -> list[Self]:
        """Returns the components of a single group that have at least two stimuli."""
        components = [self]
        if self.component_index.any():
            row_indices = split_rows_by_code(self.component_index[self.first])
            components = [self.select(rows) for rows in row_indices]
        isolated = [component.labels[0] for component in components if len(component.labels) == 1]
        components = [component for component in components if len(component.labels) > 1]
        if not components:
            prefix = f"Group {self.name!r}: " if self.name else ""
            raise InputError(f"{prefix}No row compares two different stimuli.")

        notes = list(self.notes)
        if isolated:
            notes.append(f"Left out {format_names(isolated)}: never shown with another stimulus.")
        names = [self.group_names[0]]
        if len(components) > 1:
            notes.append(
                f"One of {len(components)} parts that were never compared with each other. "
                "Values from different parts cannot be compared."
            )
            names = [f"part {index + 1}" for index in range(len(components))]
            if self.name:
                names = [f"{self.name} ({name})" for name in names]
        excluded = tuple(record for record in self.excluded if self.name in (None, record.group))
        components = [
            replace(component, group_names=(name,), excluded=excluded, notes=tuple(notes))
            for component, name in zip(components, names, strict=True)
        ]
        for component in components:
            # Fills the cached property, so that validation does not search the graph again.
            vars(component)["component_index"] = np.zeros(len(component.labels), np.int32)
        return components


def check_comparisons(data: object, *, allow_any_task: bool = False) -> None:
    """Raises `InputError` unless `data` is a `Comparisons` of pairs, or of any task if allowed."""
    if not isinstance(data, Comparisons):
        raise InputError(f"Expected Comparisons, got {type(data).__name__}; use thurstone.read.")
    if data.task != "pairs" and not allow_any_task:
        raise InputError(
            f"This needs paired comparisons, and the data's task is {data.task!r}. Scale it with "
            "`thurstone scale`, or in Python with fit_model."
        )


def _drop_unused_names(
    names: tuple[str, ...], codes: Int[np.ndarray, "*shape"]
) -> tuple[tuple[str, ...], Int[np.ndarray, "*shape"]]:
    used_codes, new_codes = compact_codes(codes, len(names))
    return tuple(names[code] for code in used_codes.tolist()), new_codes
