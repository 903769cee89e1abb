"""The trials of one block: practice, then the counted trials with catch trials among them."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from thurstone.data.schedule import build_schedule
from thurstone.study.config import Study


@dataclass
class SetImages:
    """The database ids of a set's images.

    Attributes:
        catch_ids: The correct and then the incorrect image of each catch trial.
        extent: The largest width and the largest height of the original files.
    """

    stimulus_ids: list[int] = field(default_factory=list)
    catch_ids: list[int] = field(default_factory=list)
    extent: tuple[int, int] = (0, 0)


class ScheduledTrial(NamedTuple):
    """One trial. An adaptive one gets its images later, and only a catch trial has an answer."""

    kind: Literal["main", "practice", "catch"]
    left_id: int | None = None
    right_id: int | None = None
    left_correct: bool | None = None


def schedule_block(
    study: Study, images: SetImages, rng: np.random.Generator
) -> list[ScheduledTrial]:
    """Returns one participant's trials of one set, in random order and on random sides."""
    stimulus_ids = np.array(images.stimulus_ids)
    if study.num_adaptive_trials:
        trials = [ScheduledTrial("main")] * study.num_adaptive_trials
    else:
        schedule = build_schedule(len(stimulus_ids), study.num_repeats, rng)
        trials = [ScheduledTrial("main", *pair) for pair in stimulus_ids[schedule].tolist()]

    for correct_id, incorrect_id in np.reshape(images.catch_ids, (-1, 2)).tolist():
        left_id, right_id = rng.permutation([correct_id, incorrect_id]).tolist()
        trial = ScheduledTrial("catch", left_id, right_id, left_id == correct_id)
        trials.insert(rng.integers(len(trials) + 1), trial)

    practice_trials = []
    for _ in range(study.num_practice_trials):
        left_id, right_id = rng.choice(stimulus_ids, 2, replace=False).tolist()
        practice_trials.append(ScheduledTrial("practice", left_id, right_id))
    return practice_trials + trials
