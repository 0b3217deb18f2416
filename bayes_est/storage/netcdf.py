"""A record as one netCDF file. docs/large-data.md describes the format."""

import datetime
import hashlib
import io
import json
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np

from bayes_est.base.arrays import Array, Values
from bayes_est.base.lazy import pd
from bayes_est.base.version import __version__
from bayes_est.errors import DataError, LimitExceeded
from bayes_est.statistics.base import Statistic
from bayes_est.statistics.digest import Digest
from bayes_est.statistics.hurdled import SUFFIX, with_zeros
from bayes_est.storage.output import PathLike, as_path, replacing, writable
from bayes_est.storage.record import Record

FORMAT = 2
MAX_BYTES = 2 << 30
_MAGIC = b"\x89HDF\r\n\x1a\n"
_SEAL = re.compile(rb"\nbayes_est format (\d{1,9}) sha256 ([0-9a-f]{64})\n\Z")
_DIGEST_FIELDS = ("n", "n_rows", "n_missing", "groups", "labels", "name", "units")


def write_record(record: Record, path: PathLike, keep_previous: bool = False) -> Path:
    """Built in memory, so that a full disk is a plain error that HDF5 never sees."""
    path, buffer = writable(path), io.BytesIO()
    digests = {
        name: {"statistic": type(digest.statistic).__name__}
        | {field: getattr(digest, field) for field in _DIGEST_FIELDS}
        for name, digest in record.digests.items()
    }
    contents = {"settings": record.settings, "digests": digests, "arrays": list(record.arrays)}
    with h5netcdf.File(buffer, "w") as file:
        file.attrs.update(format=FORMAT, kind=record.kind, bayes_est=__version__)
        file.attrs["contents"] = json.dumps(_encoded(contents), allow_nan=False)
        for number, digest in enumerate(record.digests.values()):
            fields = _without_observations(digest.statistic.arrays())
            _put(file.create_group(f"digest{number}"), fields)
        arrays = _without_observations(record.arrays).values()
        _put(file, {f"array{number}": array for number, array in enumerate(arrays)})
    body = buffer.getvalue()
    _require_size(len(body), path)
    seal = f"\nbayes_est format {FORMAT} sha256 {hashlib.sha256(body).hexdigest()}\n"
    try:
        with replacing(path, keep_previous) as temporary:
            temporary.write_bytes(body + seal.encode())
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror}. It is as it was.") from error
    return path


def _without_observations(given: Mapping[str, Array]) -> Values:
    """A mean is held as one observation plus an offset. Move that origin to the mean itself."""
    arrays = dict(given)
    for name, origin in given.items():
        if name.endswith("origin") and (partner := name.removesuffix("origin") + "offset") in given:
            arrays[name] = mean = origin + given[partner]
            moved = mean - origin
            # Knuth's two-sum: the pair still adds up to exactly the same number.
            arrays[partner] = (origin - (mean - moved)) + (given[partner] - moved)
    return arrays


def _put(group: Any, arrays: Mapping[str, Array]) -> None:
    for name, value in arrays.items():
        array = np.asarray(value)
        dims = tuple(f"{name}_{axis}" for axis in range(array.ndim))
        for dim, size in zip(dims, array.shape, strict=True):
            group.dimensions[dim] = size
        is_text, kind = array.dtype.kind in "OUT", array.dtype.kind
        # netCDF strings end at a NUL and must be valid UTF-8, which JSON's escapes ensure.
        stored = np.array([json.dumps(s) for s in array.tolist()], object) if is_text else array
        dtype = h5py.string_dtype() if is_text else np.int8 if kind == "b" else array.dtype
        packed = {"compression": "gzip", "shuffle": True} if array.size > 4096 else {}
        variable = group.create_variable(name, dims, dtype, **({} if is_text else packed))
        if array.size:
            variable[...] = stored
        if is_text or kind == "b":
            variable.attrs["holds"] = "json" if is_text else "bool"


def _get(variable: Any) -> Array:
    array, holds = variable[...], variable.attrs.get("holds")
    if holds == "json":
        return np.fromiter(map(json.loads, array), dtype=object, count=len(array))
    return np.asarray(array, dtype=bool if holds == "bool" else None)


def read_record(given: PathLike) -> Record:
    """The checksum is verified first, as HDF5 can crash on a damaged file."""
    path = as_path(given)
    try:
        _require_size(path.stat().st_size, path)
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None
    seal = _SEAL.search(content[-200:])
    if seal and int(seal[1]) > FORMAT:
        raise DataError(
            f"{path} was saved by a newer bayes_est, in format {int(seal[1])}; this one reads up "
            f"to format {FORMAT}. Upgrade bayes-est."
        )
    if seal is None:
        cut = ", or its end is lost" if content.startswith(_MAGIC) or not content else ""
        raise DataError(f"{path} is not a fit saved by bayes_est{cut}.")
    body = content[: -len(seal[0])]
    if hashlib.sha256(body).hexdigest() != seal[2].decode():
        raise damaged(path, "its checksum does not match")
    try:
        with h5netcdf.File(io.BytesIO(body), "r") as file:
            contents = _decoded(json.loads(file.attrs["contents"]))
            digests = {
                name: _digest(file.groups[f"digest{number}"], about, path)
                for number, (name, about) in enumerate(contents["digests"].items())
            }
            names = enumerate(contents["arrays"])
            arrays = {name: _get(file.variables[f"array{number}"]) for number, name in names}
            return Record(str(file.attrs["kind"]), contents["settings"], digests, arrays)
    except DataError:
        raise
    except (OSError, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise damaged(path, f"{type(error).__name__}: {error}") from None


def is_saved(given: PathLike) -> bool:
    """Whether this file begins as a saved fit does."""
    try:
        with as_path(given).open("rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC
    except (OSError, ValueError, RuntimeError):  # not a file at all, such as a model's text
        return False


def damaged(path: PathLike, reason: str) -> DataError:
    return DataError(f"{path} is damaged ({reason}). Restore a copy, or fit the data again.")


def _require_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise LimitExceeded(
            f"{path} has {size >> 20:,} MB, and a saved fit may have {MAX_BYTES >> 20:,} MB. "
            "Save fewer groups or features in each file."
        )


def _statistics(base: type[Statistic] = Statistic) -> Iterator[type[Statistic]]:
    yield base
    for child in base.__subclasses__():
        yield from _statistics(child)


def _digest(group: Any, about: Mapping[str, Any], path: Path) -> Digest:
    stem = about["statistic"].removesuffix(SUFFIX)
    kind: Any = next((each for each in _statistics() if each.__name__ == stem), None)
    if kind is None:
        raise DataError(
            f"{path} holds a statistic, {about['statistic']}, that this bayes_est lacks. "
            "Upgrade bayes-est, or first import the module that defines it."
        )
    kind = kind if stem == about["statistic"] else with_zeros(kind)
    statistic = kind(**{name: _get(variable) for name, variable in group.variables.items()})
    about = {"units": (), **about}  # which format 1 lacks
    return Digest(statistic, rows=None, **{field: about[field] for field in _DIGEST_FIELDS})


def _encoded(value: Any) -> Any:
    """JSON, in which {"$type": value} stands for what JSON lacks."""
    match value:
        case np.datetime64():
            return _encoded(pd.Timestamp(value))
        case np.generic():
            return _encoded(value.item())
        case float() if not math.isfinite(value):
            return {"$float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case list() | np.ndarray():
            return [_encoded(item) for item in value]
        case tuple():
            return {"$tuple": [_encoded(item) for item in value]}
        case Mapping() if all(isinstance(key, str) and key[:1] != "$" for key in value):
            return {key: _encoded(item) for key, item in value.items()}
        case Mapping():
            return {"$dict": [[_encoded(key), _encoded(item)] for key, item in value.items()]}
        case datetime.datetime():
            return {"$timestamp": value.isoformat()}
        case datetime.date():
            return {"$date": value.isoformat()}
        case datetime.timedelta():
            return {"$timedelta": pd.Timedelta(value).isoformat()}
    raise DataError(
        f"Cannot save {value!r}, a {type(value).__name__}. Labels must be text, numbers or dates."
    )


def _decoded(value: Any) -> Any:
    match value:
        case list():
            return [_decoded(item) for item in value]
        case {"$float": text}:
            return float(text)
        case {"$tuple": items}:
            return tuple(map(_decoded, items))
        case {"$dict": pairs}:
            return {_decoded(key): _decoded(item) for key, item in pairs}
        case {"$timestamp": text}:
            return pd.Timestamp(text)
        case {"$date": text}:
            return datetime.date.fromisoformat(text)
        case {"$timedelta": text}:
            return pd.Timedelta(text)
        case dict():
            return {key: _decoded(item) for key, item in value.items()}
    return value
