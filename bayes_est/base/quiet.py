"""Silencing a library's warnings in one thread. `warnings.catch_warnings` swaps the filters of
the whole process, so two threads that overlap can leave every warning off for good."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_silenced: ContextVar[tuple[type[Warning], ...]] = ContextVar("silenced", default=())
_lock = threading.Lock()
_users: list[None] = []


class _Matcher(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return issubclass(category, _silenced.get())


class _Silenced(Warning, metaclass=_Matcher):
    """Stands for whatever the current thread has silenced."""


@contextmanager
def quietly(category: type[Warning] = Warning) -> Iterator[None]:
    token = _silenced.set((*_silenced.get(), category))
    with _lock:
        _users.append(None)
        warnings.simplefilter("ignore", _Silenced)
    try:
        yield
    finally:
        _silenced.reset(token)
        with _lock, suppress(ValueError):  # someone may have reset the filters meanwhile
            _users.pop()
            if not _users:
                warnings.filters.remove(("ignore", None, _Silenced, None, 0))  # type: ignore[attr-defined]
