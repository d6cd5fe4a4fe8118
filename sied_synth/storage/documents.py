"""Versioned JSON documents."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from sied_synth.errors import InputError, explain

FORMAT_VERSION = 2


class Model(BaseModel):
    """What we store: immutable, and with finite numbers only."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    def __str__(self) -> str:
        return repr(self)

    def to_json(self, indent: int | None = None, as_read: bool = False) -> str:
        """`as_read` leaves out the keys that an earlier format lacked."""
        return json.dumps(self.model_dump(mode="json", exclude_unset=as_read), indent=indent) + "\n"


M = TypeVar("M", bound=Model)


def parse(model: type[M], text: str | bytes, where: object) -> M:
    """Validate JSON text, refusing a format newer than this release's."""
    try:
        data = json.loads(text)
    except ValueError as error:
        raise InputError(f"{where} is damaged: it is not JSON ({error}).") from error
    version = data.get("format_version") if isinstance(data, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{where} has format_version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade sied-synth."
        )
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{where} is damaged: {explain(error)}.") from error


def load(model: type[M], path: Path) -> M:
    return parse(model, path.read_bytes(), path)
