"""A hash of the training data, by which `train` knows whether a stored run is still up to date."""

from typing import Any

from sied_synth.frames.read import frame_fingerprint
from sied_synth.restoration.data.pairs import PairSet
from sied_synth.storage.files import digest_of

# These may change as a dataset is moved or grows, while the chosen samples stay as they are.
_NOT_OF_THE_SAMPLES: dict[str, Any] = {
    **dict.fromkeys(["format_version", "scenes", "scenes_path", "bands", "dark_current"], True),
    "profile": {"path"},
    "standards": {"path"},
}


def data_hash(pairs: PairSet) -> str:
    """Covers every byte that training reads. Raises InputError if a dataset's file is damaged."""
    profile, dataset = pairs.profile and pairs.profile.digest, pairs.dataset
    if not dataset:
        frames = [(pair.id, [frame_fingerprint(f) for f in pair.files]) for pair in pairs.pairs]
        return digest_of(profile, frames)
    entries = [pair.entry for pair in pairs.pairs if pair.entry]
    dataset.check_files(entries)
    return digest_of(
        profile,
        dataset.document.model_dump(exclude=_NOT_OF_THE_SAMPLES, exclude_defaults=True),
        [digest_of(entry.model_dump(exclude_defaults=True)) for entry in entries],
    )


def format_1_data_hash(pairs: PairSet) -> str:
    """What a run of format 1 holds. It covers the references' RAW frames, but no dark ones."""
    document = pairs.dataset and pairs.dataset.document
    made_with = document and (document.settings.identity, document.profile.hash)
    names = [(pair.id, pair.reference_id) for pair in pairs.pairs]
    return digest_of(made_with, bool(pairs.profile), names)
