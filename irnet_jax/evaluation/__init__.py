"""Experiments that measure any lightness model, against ground truth or against people."""
