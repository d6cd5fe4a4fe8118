"""Comparing the names that files give their cameras."""

import re

SIMULATED = "Simulated camera"
"""The name that the simulator's frames carry."""


def may_be_one_camera(name: str, other: str) -> bool:
    """Converters change a name's case and spaces, and add or drop the maker's."""
    first, second = (re.sub(r"[\W_]", "", each).casefold() for each in (name, other))
    return first.endswith(second) or second.endswith(first)
