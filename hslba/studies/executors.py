"""Runs many fits of one model on a local or distributed executor."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import loky
from tqdm import tqdm

from hslba.errors import HslbaError
from hslba.families import Family
from hslba.results import serialization
from hslba.specification.specification import Specification
from hslba.utils.arguments import get_core_count

_SINGLE_THREAD_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
}

# Holds a worker's most recent model, so that the worker builds and compiles it once.
_specification_cache: dict[str, Specification] = {}


@dataclass(frozen=True)
class SerializedModel:
    """A model as it is sent to workers: its saved form and its custom families."""

    model_json: str
    data_bytes: bytes
    custom_families: tuple[Family, ...]

    @classmethod
    def from_specification(cls, spec: Specification) -> Self:
        """Serialize `spec` and its data."""
        return cls(
            serialization.serialize_model(spec),
            serialization.serialize_data(spec.trials.data),
            tuple(family for family in spec.families.values() if not family.is_built_in),
        )

    @cached_property
    def cache_key(self) -> str:
        """The key of this model in a worker's cache."""
        # An id alone can be reused by a later family while a remote worker caches the earlier one.
        family_keys = [(id(family), family.digest) for family in self.custom_families]
        content = self.model_json.encode() + self.data_bytes + repr(family_keys).encode()
        return hashlib.sha256(content).hexdigest()

    def get_specification(self) -> Specification:
        """Return the specification, deserializing it unless this process has it cached."""
        spec = _specification_cache.get(self.cache_key)
        if spec is None:
            data = serialization.deserialize_data(self.data_bytes)
            spec = serialization.deserialize_model(self.model_json, data, self.custom_families)
            _specification_cache.clear()
            _specification_cache[self.cache_key] = spec
        return spec


@contextlib.contextmanager
def _open_executor(executor: Any, task_count: int) -> Iterator[Any]:
    """Yield the user's executor, or a temporary process pool if `executor` is `None`."""
    if executor is None:
        # Unlike the standard pool, loky's needs no `if __name__ == "__main__"` in a script.
        worker_count = min(get_core_count(), task_count)
        pool = loky.ProcessPoolExecutor(worker_count, env=_SINGLE_THREAD_ENVIRONMENT)
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)
    elif hasattr(executor, "get_executor"):  # a Dask client
        yield executor.get_executor(pure=False)
    elif isinstance(executor, Executor):
        yield executor
    else:
        raise HslbaError(
            "`executor` must be a concurrent.futures executor, a Dask client or None; "
            f"got {executor!r}."
        )


def run_tasks[Task, Result](
    run_task: Callable[[SerializedModel, Task], Result],
    model: SerializedModel,
    tasks: Sequence[Task],
    executor: Any,
    progress_label: str | None,
) -> Iterator[tuple[int, Result]]:
    """Call `run_task(model, task)` for each task, and yield the results in order of completion.

    If a task raises, or its worker is lost, the other results are yielded before the first
    exception is re-raised.

    Parameters
    ----------
    run_task : callable
        A picklable function of the model and one task.
    model : SerializedModel
        The model that all tasks share.
    tasks : sequence
        The second argument of each call.
    executor : concurrent.futures.Executor, distributed.Client or None
        `None` starts one local process per core.
    progress_label : str or None
        The label of the progress bar; `None` hides the bar.

    Yields
    ------
    task_index : int
        The task's index in `tasks`.
    result : object
        The return value of `run_task`.
    """
    if not tasks:
        return
    _ = model.cache_key  # cached before pickling, since ids differ between processes
    with _open_executor(executor, len(tasks)) as pool:
        task_indices = {
            pool.submit(run_task, model, task): index for index, task in enumerate(tasks)
        }
        first_error = None
        try:
            for future in tqdm(
                as_completed(task_indices),
                desc=progress_label,
                total=len(tasks),
                unit="fit",
                disable=progress_label is None,
            ):
                if future.exception() is None:
                    yield task_indices[future], future.result()
                elif first_error is None:
                    first_error = future.exception()
        finally:
            if executor is not None:  # the user's executor outlives this call
                for future in task_indices:
                    future.cancel()
        if first_error is not None:
            raise first_error
