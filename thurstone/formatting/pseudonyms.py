"""Pseudonyms for observers, whose names are often e-mail addresses or platform ids."""

import re
from collections.abc import Iterable
from dataclasses import replace

from thurstone.data.comparisons import Comparisons

# An e-mail address or a Prolific id, which identifies a person even if it names no observer.
_PERSONAL_ID = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+|(?<![0-9a-f])[0-9a-f]{24}(?![0-9a-f])")
# A name such as "2" or "B" identifies nobody, and occurs in groups such as "block 2" by chance.
_SERIAL_NAME = re.compile(r"\d{1,3}|\w")


class Pseudonyms:
    """Names the observers of `data` anon1, anon2, ... in sorted order, including excluded ones.

    The prefix is not `P` or `S`, which could be mistaken for another observer's real name.

    Attributes:
        by_observer: Each observer's pseudonym.
    """

    def __init__(self, data: Comparisons) -> None:
        self._data = data
        names = {*data.observers, *(exclusion.observer for exclusion in data.excluded)}
        group_names = {*data.group_names, *(exclusion.group for exclusion in data.excluded)}
        ids_in_groups = {match for name in group_names for match in _PERSONAL_ID.findall(name)}
        ordered = sorted(names - {""}) + sorted(ids_in_groups - names)
        width = len(str(len(ordered)))
        self.by_observer = {name: f"anon{index:0{width}}" for index, name in enumerate(ordered, 1)}

    def rename_observer(self, name: str) -> str:
        """Returns the pseudonym of `name`. The unnamed observer stays unnamed."""
        return self.by_observer[name] if name else name

    def rename_group(self, name: str, observers: Iterable[str]) -> str:
        """Replaces personal ids in a group's name, and the name of the group's only observer."""
        name = _PERSONAL_ID.sub(lambda match: self.by_observer.get(match[0], "id"), name)
        match tuple(observers):
            case (observer,) if observer and not _SERIAL_NAME.fullmatch(observer):
                return _compile_word(observer).sub(self.by_observer[observer], name)
            case _:
                return name

    def rename_coefficient(self, name: str) -> str:
        """Replaces personal ids and observers' names in the levels of a formula's column."""

        def rename_level(match: re.Match[str]) -> str:
            level = match[1]
            return f"[{self.rename_group(level, [level] if level in self.by_observer else [])}]"

        return re.sub(r"\[(.*?)\](?=:|$)", rename_level, name)

    def list_source_names(self) -> list[str]:
        """Names the data's sources, replacing file names that may identify an observer.

        Experiment software writes a file per participant and names it after them, so only a
        single file that is not one observer's, and whose name holds no id, keeps its name.
        """
        names = [report.source_name for report in self._data.read_reports]
        if len(names) == 1 and len(self.by_observer) != 1 and not self._contains_id(names[0]):
            return names
        return [f"file {number}" for number in range(1, len(names) + 1)]

    def apply(self, data: Comparisons) -> Comparisons:
        """Renames the observers, groups and sources of the whole data or of one of its groups."""
        group_names = tuple(
            self.rename_group(name, self._list_group_observers(data, name))
            for name in data.group_names
        )
        excluded = tuple(
            exclusion._replace(
                observer=self.rename_observer(exclusion.observer),
                group=self._rename_exclusion_group(exclusion.group, exclusion.observer),
            )
            for exclusion in data.excluded
        )
        read_reports = tuple(
            replace(report, source_name=name)
            for report, name in zip(data.read_reports, self.list_source_names(), strict=True)
        )
        return replace(
            data,
            observers=tuple(map(self.rename_observer, data.observers)),
            group_names=group_names,
            excluded=excluded,
            read_reports=read_reports,
        )

    def _rename_exclusion_group(self, group_name: str, excluded_observer: str) -> str:
        remaining = self._list_group_observers(self._data, group_name)
        return self.rename_group(group_name, remaining or [excluded_observer])

    @staticmethod
    def _list_group_observers(data: Comparisons, group_name: str) -> list[str]:
        if group_name not in data.group_names:
            return []
        is_in_group = data.group == data.group_names.index(group_name)
        return [data.observers[index] for index in set(data.observer[is_in_group].tolist())]

    def _contains_id(self, text: str) -> bool:
        if _PERSONAL_ID.search(text):
            return True
        candidates = (name for name in self.by_observer if name.lower() in text.lower())
        return any(_compile_word(name).search(text) for name in candidates)


def _compile_word(word: str) -> re.Pattern[str]:
    """Compiles a pattern for `word` where no letter or digit adjoins it."""
    return re.compile(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", re.IGNORECASE)
