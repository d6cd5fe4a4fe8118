"""The error that users see."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """Input that can't give a right result. The message names the cause and the remedy.

    Examples
    --------
    >>> try:
    ...     ss.render(ss.read_frame("scenes/long/coffee.dng"), gain=-1)
    ... except ss.InputError as error:
    ...     print(error)
    gain is -1. Expected a finite number of at least 0.
    """


def explain(error: "ValidationError") -> str:
    """One line for a pydantic error: the first field at fault, its value and what is expected."""
    first = error.errors()[0]
    field = ".".join(str(part) for part in first["loc"])
    message = first["msg"].removeprefix("Value error, ")
    if not field:
        return message
    if first["type"] == "missing":
        return f"{field} is missing"
    return f"{field} = {first['input']!r:.80}: {message}"
