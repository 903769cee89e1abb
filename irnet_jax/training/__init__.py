"""Training: settings, the input pipeline, the step, and the run directory that stores results."""
