"""A profile's earlier versions, which the datasets and runs that were made with them still need.

The newest version is `profile.json`, with its arrays beside it. When another replaces it, its
document becomes `earlier/<digest>.json`. Those of its arrays that the new version doesn't share
become `earlier/<hash>.npy`, so no array is stored twice.
"""

from pathlib import Path

DOCUMENT, EARLIER = "profile.json", "earlier"
_NAME_DIGITS = 16


def earlier_document_name(digest: str) -> str:
    return f"{EARLIER}/{digest[:_NAME_DIGITS]}.json"


def earlier_array_name(array_hash: str) -> str:
    return f"{EARLIER}/{array_hash[:_NAME_DIGITS]}.npy"


def folder_and_document(path: Path) -> tuple[Path, Path]:
    """Of a path that names a profile's folder, or the document of any of its versions."""
    if path.name == DOCUMENT:
        return path.parent, path
    if path.parent.name == EARLIER and path.suffix == ".json":
        return path.parent.parent, path
    return path, path / DOCUMENT
