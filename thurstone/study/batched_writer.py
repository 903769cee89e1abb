"""Group commit: concurrent requests share one database transaction."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from http import HTTPStatus
from typing import Any

from thurstone.study.messages import RequestError

_logger = logging.getLogger(__name__)


class BatchedWriter:
    """Runs jobs on the database, and returns no result before its transaction is on disk.

    The jobs that arrive during one commit share the next, so disk latency does not limit the
    request rate.
    """

    def __init__(self, transaction_fn: Callable[[], AbstractContextManager]) -> None:
        self._transaction_fn = transaction_fn
        self._queue: asyncio.Queue[tuple[Callable[[], Any], asyncio.Future]] = asyncio.Queue()

    async def submit_job[T](self, job_fn: Callable[..., T], *arguments: Any) -> T:
        """Returns `job_fn(*arguments)` once it is committed, or raises its `RequestError`."""
        future = asyncio.get_running_loop().create_future()
        self._queue.put_nowait((partial(job_fn, *arguments), future))
        result = await future
        if isinstance(result, RequestError):
            raise result
        return result

    async def process_jobs(self) -> None:
        """Commits batches of jobs until it is cancelled."""
        while True:
            batch = [await self._queue.get()]
            while not self._queue.empty():
                batch.append(self._queue.get_nowait())
            try:
                results = await self._commit_jobs([job_fn for job_fn, _ in batch])
            except Exception as error:
                _logger.error("A database transaction failed; the pages will retry: %r", error)
                status = HTTPStatus.SERVICE_UNAVAILABLE
                results = [RequestError(status, "The response could not be saved.") for _ in batch]
            for (_, future), result in zip(batch, results, strict=True):
                if not future.done():
                    future.set_result(result)

    async def _commit_jobs(self, job_fns: list[Callable[[], Any]]) -> list[Any]:
        # Only BEGIN and COMMIT, which wait for locks and for the disk, run in another thread.
        # There, a job would compete with the event loop for the GIL after every SQLite call.
        results = []
        with ExitStack() as transaction:
            await asyncio.to_thread(transaction.enter_context, self._transaction_fn())
            for job_fn in job_fns:
                try:
                    results.append(job_fn())
                except RequestError as error:  # Raised before the job writes anything.
                    results.append(error)
            await asyncio.to_thread(transaction.pop_all().close)
        return results
