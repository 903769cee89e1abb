"""Signals that stop a run between steps, at the same step on every host."""

import contextlib
import dataclasses
import signal
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils


class StopState(NamedTuple):
    """The run's age, and a signal that some host received (0 for none)."""

    elapsed_seconds: float
    signal_number: int


@dataclasses.dataclass
class StopMonitor:
    """Holds the received signal, and the `time.monotonic()` at which the run's age was 0."""

    start_time: float
    signal_number: int = 0

    def sync_stop_state(self) -> StopState:
        """Returns the maximum over hosts of each field, so that all hosts decide alike."""
        state = np.array([time.monotonic() - self.start_time, self.signal_number], np.float32)
        if jax.process_count() > 1:
            state = multihost_utils.process_allgather(state).max(axis=0)
        return StopState(float(state[0]), int(state[1]))


@contextlib.contextmanager
def monitor_signals(start_time: float) -> Iterator[StopMonitor]:
    """Records SIGTERM and SIGINT instead of exiting. A second SIGINT interrupts at once."""
    monitor = StopMonitor(start_time)
    is_main_thread = threading.current_thread() is threading.main_thread()
    signal_numbers = (signal.SIGTERM, signal.SIGINT) if is_main_thread else ()

    def handle_signal(signal_number: int, _frame: object) -> None:
        monitor.signal_number = max(monitor.signal_number, signal_number)
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous_handlers = {number: signal.signal(number, handle_signal) for number in signal_numbers}
    try:
        yield monitor
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
