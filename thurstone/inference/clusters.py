"""Observers as the independent units of a sample.

Pooled groups can mix named observers with trials that name none. Those trials form one more
cluster in every resample, test and model, so degrees of freedom come from `count_clusters`.
"""

from thurstone.data.comparisons import Comparisons
from thurstone.settings import Settings

_MIN_REPRESENTATIVE_CLUSTERS = 4


def count_clusters(data: Comparisons) -> int:
    """Counts the named observers, plus one if some trials name no observer."""
    return len(data.observers)


def is_clustered(data: Comparisons, settings: Settings) -> bool:
    """Tests whether observers, not trials, are the units that intervals treat as random."""
    return count_clusters(data) > 1 and not settings.pool_observers


def list_cluster_warnings(data: Comparisons, by_observer: bool) -> list[str]:
    """Lists the limits on the population that the intervals describe."""
    num_clusters = count_clusters(data)
    if not by_observer:
        if num_clusters > 1:
            return ["Observers are pooled, so the intervals leave out how they differ."]
        if data.num_observers == 1:
            return ["With one observer, the result describes that observer, not a population."]
        return []
    warnings = []
    if num_clusters > data.num_observers:
        warnings.append("The trials that name no observer count as one more observer.")
    if num_clusters < _MIN_REPRESENTATIVE_CLUSTERS:
        warnings.append(f"{num_clusters} observers say little about a population.")
    return warnings
