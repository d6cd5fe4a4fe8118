"""Checking the sizes in a FITS file's headers before astropy acts on them.

astropy loops over as many axes as a header states, and steps backwards in the file for a negative
size. Either would take without end.
"""

import re
from pathlib import Path
from typing import Any

_FIRST_KEYWORD = b"SIMPLE"
_COUNTS = "NAXIS", "ZNAXIS", "TFIELDS"
_MOST_COUNT = 999  # by the standard
_SIZE = re.compile(r"Z?NAXIS\d+|PCOUNT|GCOUNT")


def check_unit_sizes(path: Path) -> None:
    """Raise ValueError for a size that no unit can have. Other damage is astropy's to report."""
    from astropy.io import fits

    with path.open("rb") as file:
        if file.read(len(_FIRST_KEYWORD)) != _FIRST_KEYWORD:
            return
        start, end = 0, path.stat().st_size
        while start < end:
            file.seek(start)
            try:
                header = fits.Header.fromfile(file)
            except (OSError, EOFError, ValueError):  # such as padding after the last unit
                return
            _check_sizes(header)
            start = file.tell() + header.data_size_padded


def _check_sizes(header: Any) -> None:
    for card in header.cards:
        is_count = card.keyword in _COUNTS
        if is_count or _SIZE.fullmatch(card.keyword):
            value = card.value
            if not isinstance(value, int) or value < 0 or (is_count and value > _MOST_COUNT):
                raise ValueError(f"its {card.keyword} is {value!r:.30}")
