"""Functions of results: checks, contrasts and regression on cues."""
