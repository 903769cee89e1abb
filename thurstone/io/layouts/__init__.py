"""The ways in which a table can hold comparisons, a module each."""
