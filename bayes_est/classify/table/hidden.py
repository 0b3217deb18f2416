"""Labels that may name people or rows, as a saved file holds them: by their hashes alone."""

from collections.abc import Iterable
from dataclasses import replace
from hashlib import sha256
from itertools import filterfalse
from typing import Any

from bayes_est.statistics.digest import Digest, Labels, union

_PREFIX = "hidden:"


def is_hidden(label: Any) -> bool:
    return isinstance(label, str) and label.startswith(_PREFIX)


def _hashed(label: Any) -> str:
    if is_hidden(label):
        return str(label)
    return _PREFIX + sha256(str(label).encode(errors="replace")).hexdigest()[:20]


def hidden(digest: Digest) -> Digest:
    """In the order of the hashes, since that of the labels would say something about them."""
    hashes = tuple(map(_hashed, digest.labels or ()))
    return replace(digest, labels=hashes).with_labels(tuple(sorted(hashes)))


def revealed(labels: Labels, seen: Iterable[Any]) -> Labels:
    """With each hidden label that is among those `seen` under its own name again."""
    if not any(map(is_hidden, labels)):
        return labels
    names = {_hashed(label): label for label in seen if not (label is None or is_hidden(label))}
    return tuple(names.get(label, label) for label in labels)


def matched(first: Digest, second: Digest) -> tuple[Digest, Digest]:
    """Ready to merge: on the same labels, if either has hidden ones."""
    ours, theirs = first.labels or (), second.labels or ()
    if not any(map(is_hidden, ours + theirs)):
        return first, second
    ours, theirs = revealed(ours, theirs), revealed(theirs, ours)
    named = union(*(tuple(filterfalse(is_hidden, labels)) for labels in (ours, theirs)))
    labels = named + tuple(sorted(set(filter(is_hidden, ours + theirs))))
    first, second = replace(first, labels=ours), replace(second, labels=theirs)
    return first.with_labels(labels), second.with_labels(labels)
