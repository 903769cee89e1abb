"""Paired comparisons in memory: the table, its graph, observer screening and trial order."""
