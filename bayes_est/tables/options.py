"""What a user can state about a file that does not speak for itself."""

from dataclasses import dataclass
from typing import Literal

from bayes_est.errors import ModelError

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_DECIMAL_NAMES = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line option of the same name. None means: tell from the file.

    >>> be.ReadOptions(missing=("-999",)).missing
    ('-999',)
    """

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    """None is UTF-8."""
    sheet: str | None = None
    skip: int | None = None
    header: bool | None = None
    footer: int = 0
    missing: tuple[str, ...] = ()
    na_is_label: bool = False
    labels: tuple[str, ...] = ()
    spelling: Literal["merge", "keep"] | None = None
    totals: Literal["drop", "keep"] | None = None

    def __post_init__(self) -> None:
        delimiter = _DELIMITER_NAMES.get(self.delimiter or "", self.delimiter)
        decimal = _DECIMAL_NAMES.get(self.decimal or "", self.decimal)
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n\0'):
            raise ModelError(f"--delimiter takes one character, tab or space, not {delimiter!r}.")
        if decimal not in (None, ".", ","):
            raise ModelError(f"--decimal takes point or comma, not {decimal!r}.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, ValueError):
                raise ModelError(
                    f"There is no encoding {self.encoding!r}. Common ones are cp1252 and utf-16."
                ) from None
        object.__setattr__(self, "delimiter", delimiter)
        object.__setattr__(self, "decimal", decimal)
