"""Reports the memory use of the worker in which this file runs. Linux only."""

from pathlib import Path


def get_peak_memory_mib() -> float:
    """Job: returns the peak resident set size. `getrusage` would include the parent's at fork."""
    lines = Path("/proc/self/status").read_text().splitlines()
    fields = dict(line.split(":", 1) for line in lines)
    return int(fields["VmHWM"].removesuffix("kB")) / 1024
