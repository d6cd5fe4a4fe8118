"""Text files that people write by hand, in whichever encoding their editor saved them."""

import codecs
import re
import tomllib
from pathlib import Path
from typing import Any

from sied_synth.errors import InputError

# A byte order mark names the encoding. UTF-32's starts with UTF-16's, so it is tried first.
_ENCODING_OF_MARK = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",  # what Notepad calls Unicode, and what PowerShell's > writes
    codecs.BOM_UTF16_BE: "utf-16",
}
_RICH_TEXT_START = "{\\rtf"  # TextEdit's default
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d\u201e"
_MOST_TOML_BYTES = 100_000  # ours have a few dozen lines


def read_text(path: Path, most_bytes: int, errors: str = "strict") -> str:
    """UTF-8, UTF-16 or UTF-32 text, with every kind of line end as "\\n".

    `errors` is as for `bytes.decode`. Raises InputError for anything but plain text.
    """
    with path.open("rb") as file:
        data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise InputError(f"{path} has over {most_bytes:,} bytes, the limit. Is it the right file?")
    marked = (name for mark, name in _ENCODING_OF_MARK.items() if data.startswith(mark))
    try:
        text = data.decode(next(marked, "utf-8-sig"), errors)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(
            f"{path} is not UTF-8 text: it is binary, or UTF-16 without a byte order mark. "
            "Save it as UTF-8."
        )
    if text.startswith(_RICH_TEXT_START):
        raise InputError(f"{path} is rich text. Save it as plain text.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    """Raises InputError, which shows the line at fault."""
    # Our keys and values are ASCII, so a comment in an older encoding does no harm.
    text = read_text(path, _MOST_TOML_BYTES, errors="replace")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().split("\n")[-1]
        raise InputError(
            f"{path} is not valid TOML at {line!r:.80}: {error}. {_toml_advice(line)}"
        ) from error


def _toml_advice(line: str) -> str:
    if set(line) & set(_CURLY_QUOTES):
        return 'Replace its curly quotes with straight ones (").'
    if re.search(r"=\s*-?\d+,\d", line):
        return "Write decimals with a point, as in 0.5, and lists in brackets, as in [1, 2]."
    return 'Write lines like key = 100 or key = "text". A fraction such as "1/200" needs quotes.'
