"""Making the stored hashes fit a damaged file, as if a faulty program had written it.

Otherwise every case would end at the first hash, and the checks behind it would go untried.
"""

import json
from contextlib import suppress
from hashlib import sha256

import safetensors.torch
from safetensors import SafetensorError, safe_open

from sied_synth.dataset.documents import MANIFEST, MANIFEST_HASH
from sied_synth.restoration import checkpoint
from sied_synth.storage.documents import seal
from sied_synth.storage.identity import bytes_hash


def resealed(path, sound):
    """The contents to give some files, now that `path` no longer holds the bytes `sound`."""
    damaged = path.read_bytes()
    if path.suffix == ".json":
        return {path: _sealed(damaged)}
    if path.suffix == ".npy":
        document = path.with_name("profile.json")
        text = document.read_text().replace(bytes_hash(sound), bytes_hash(damaged))
        return {document: _sealed(text.encode())}
    if path.suffix == ".safetensors":
        return _resealed_run(path)
    manifest = next(each / MANIFEST for each in path.parents if (each / MANIFEST).is_file())
    lines = manifest.read_bytes().replace(_sha256(sound), _sha256(damaged))
    if (stored_hash := manifest.with_name(MANIFEST_HASH)).is_file():
        return {manifest: lines, stored_hash: _sha256(lines)}
    # A manifest of format 1 is compared with those of its records that can be read.
    return {manifest: lines} | dict.fromkeys(manifest.parent.glob("records/*"), b"")


def _sha256(data):
    return sha256(data).hexdigest().encode()


def _sealed(text):
    with suppress(ValueError, RecursionError):
        if isinstance(data := json.loads(text), dict) and "checksum" in data:
            return seal(data).encode()
    return text


def _resealed_run(path):
    """The model forgets its sensor's hash, as in format 1, so that another sensor is accepted."""
    contents = {}
    for file in {path, path.with_name(checkpoint.MODEL)}:
        with suppress(SafetensorError, ValueError, TypeError, KeyError, RecursionError):
            with safe_open(file, "pt") as opened:
                description = json.loads(opened.metadata()["sied-synth"])
            tensors = safetensors.torch.load(file.read_bytes())
            if "checksum" in description:
                description |= {"tensors": checkpoint._tensors_hash(tensors), "profile_hash": None}
                contents[file] = safetensors.torch.save(tensors, {"sied-synth": seal(description)})
    return contents
