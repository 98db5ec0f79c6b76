"""The bar that `progress=True` shows."""

import threading
from typing import Any


class Progress:
    """A context that counts finished work from any thread, and draws it if asked to."""

    def __init__(self, shown: bool, total: float | None = None, title: str = "", unit: str = "pair") -> None:
        self._bar: Any = None
        if shown:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=total, desc=title, unit=unit, unit_scale=unit == "pair")
            self._lock = threading.Lock()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, amount: float, **figures: Any) -> None:
        if self._bar is not None:
            with self._lock:
                self._bar.set_postfix(figures, refresh=False)
                self._bar.update(amount)


SILENT = Progress(False)
