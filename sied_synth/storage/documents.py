"""Versioned JSON documents."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from sied_synth.errors import InputError, explain
from sied_synth.storage.identity import bytes_hash

FORMAT_VERSION = 2
_CHECKSUM = "checksum"


class Model(BaseModel):
    """What we store: immutable, and with finite numbers only."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    def __str__(self) -> str:
        return repr(self)

    def to_json(self, indent: int | None = None, as_read: bool = False) -> str:
        """`as_read` leaves out the keys that an earlier format lacked."""
        # pydantic's own JSON can't hold a file name that is not UTF-8.
        return json.dumps(self.model_dump(exclude_unset=as_read), indent=indent) + "\n"


class Sealed(Model):
    """A document that is stored with a checksum of its values, so that any damage shows."""

    def to_json(self, indent: int | None = None, as_read: bool = False) -> str:
        return seal(json.loads(super().to_json(as_read=as_read)), indent)


def seal(data: dict[str, Any], indent: int | None = None) -> str:
    """JSON text of `data` with its checksum."""
    return json.dumps(data | {_CHECKSUM: _checksum(data)}, indent=indent) + "\n"


def _checksum(data: dict[str, Any]) -> str:
    values = {key: value for key, value in data.items() if key != _CHECKSUM}
    return bytes_hash(json.dumps(values, sort_keys=True).encode())


M = TypeVar("M", bound=Model)


def parse(model: type[M], text: str | bytes, where: object) -> M:
    """Validate JSON text, refusing a format newer than this release's."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is damaged: it is not JSON ({error}).") from error
    version = data.get("format_version") if isinstance(data, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{where} has format_version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade sied-synth."
        )
    try:
        document = model.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{where} is damaged: {explain(error)}.") from error
    # Format 1 had no checksums, and a record states no version.
    is_sealed = isinstance(document, Sealed) and (_CHECKSUM in data or version not in (None, 1))
    if is_sealed and data.get(_CHECKSUM) != _checksum(data):
        raise InputError(
            f"{where} is damaged or was edited: its values don't match its checksum. Restore it "
            "from a copy, or make it again with --overwrite."
        )
    return document


def load(model: type[M], path: Path) -> M:
    return parse(model, path.read_bytes(), path)
