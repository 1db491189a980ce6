"""Work on many files, for commands that have no study and so no workers."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeAlias

import django
from rich.console import Console
from rich.progress import track

Each: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any], str], list[Any]]


@contextmanager
def on_all_cores(few: int) -> Iterator[Each]:
    """Yields a `map` that takes a title for its progress bar. Up to `few` items are not worth starting processes."""
    console = Console(stderr=True)

    def each(work: Callable[[Any], Any], items: Sequence[Any], title: str) -> list[Any]:
        done = pool.map(work, items, chunksize=min(len(items) // 100 + 1, 8)) if len(items) > few else map(work, items)
        return list(track(done, title, len(items), console=console, transient=True, disable=not console.is_terminal))

    pool = ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"), initializer=django.setup)
    try:
        yield each
    finally:
        pool.shutdown(cancel_futures=True)
