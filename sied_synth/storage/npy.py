"""Opening NumPy's .npy files, from any thread.

NumPy reads a file's header with Python's own parser. In Python 3.11.5 to 3.11.7 that parser fails
at random when two threads use it, and a sound file would be called damaged. So the header's three
fields are read here.
"""

import re
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

_MOST_HEADER_BYTES = 10_000  # NumPy's own limit
_FIELDS = {
    "descr": r"""['"]([<>|=]?[biuf]\d{1,2})['"]""",  # plain numbers only, so nothing is unpickled
    "fortran_order": r"(True|False)",
    "shape": r"\(([\dL,\s]*)\)",  # Python 2 wrote an L after each number
}


def map_npy(path: Path) -> NDArray[Any]:
    """A read-only memory map of the file's array. Raises ValueError if the file is damaged."""
    with path.open("rb") as file:
        major_version, _ = np.lib.format.read_magic(file)
        header_bytes = int.from_bytes(file.read(2 if major_version == 1 else 4), "little")
        if header_bytes > _MOST_HEADER_BYTES:
            raise ValueError(f"its header claims {header_bytes} bytes")
        header, offset = file.read(header_bytes).decode("latin-1"), file.tell()
    dtype, fortran_order, sides = (_field(header, name) for name in _FIELDS)
    shape = tuple(int(side) for side in re.findall(r"\d+", sides))
    order: Literal["C", "F"] = "F" if fortran_order == "True" else "C"
    return np.memmap(path, np.dtype(dtype), "r", offset, shape, order)


def _field(header: str, name: str) -> str:
    if found := re.search(rf"""['"]{name}['"]\s*:\s*{_FIELDS[name]}""", header):
        return found[1]
    raise ValueError(f"its header gives no `{name}` of an array of plain numbers")
