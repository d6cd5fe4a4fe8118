"""Which scenes a run has seen, so that none of them is ever scored."""

import re
from collections.abc import Iterable
from contextlib import suppress

from sied_synth.errors import InputError
from sied_synth.frames.signatures import SceneIndex, is_signature
from sied_synth.restoration.data.pairs import Pair, PairSet

SEEN = "the model was trained on its scene"

# Format 1 knew a reference by its file's SHA-256, followed in a dataset by its picture's path.
_HASH_LENGTH = 64
_NAME_IN_PATH = re.compile(r"reference/(.+)_\d+\.png")


def scenes_of(pairs: PairSet, earlier: Iterable[str] = ()) -> list[str]:
    """What a run keeps as `trained_on`. `earlier` is that of the run that it starts from."""
    seen = set(earlier)
    for pair in pairs.one_for_each_reference():
        seen.add(pair.signature())
        if pair.entry and not pair.entry.signature:  # only a crop is known, so its name helps
            seen.add(pair.reference_id)
    return sorted(seen)


def seen_references(pairs: PairSet, trained_on: list[str]) -> set[str]:
    """The `reference_id` of each pair outside the training split that shows one of these scenes."""
    signatures = [each for each in trained_on if is_signature(each)]
    older = [each for each in trained_on if not is_signature(each)]
    hashes = {each[:_HASH_LENGTH] for each in older}
    names = {found[1] for each in older if (found := _NAME_IN_PATH.fullmatch(each[_HASH_LENGTH:]))}
    seen, references = set(), pairs.one_for_each_reference()
    for pair in references:
        if pair.reference_id[:_HASH_LENGTH] in hashes or _name(pair) in names:
            seen.add(pair.reference_id)
            with suppress(InputError):  # the training split's files need not be at hand
                signatures.append(pair.signature())
    index = SceneIndex(signatures)
    others = (pair for pair in references if pair.split != "train")
    return seen | {pair.reference_id for pair in others if index.matches(pair.signature())}


def _name(pair: Pair) -> str:
    """A sample's id is this name, its crop's number and its band."""
    return pair.id.rsplit("_", 2)[0] if pair.entry else pair.id
