"""Which scenes are for training and which for testing. Copies of a scene share one split.

Decoding every scene to compare them would take a third as long as the run, in every shard. So the
plan reads only the test scenes, and stores their signatures. A worker has its scene's signature
anyway, and makes test samples where that is one of them.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from sied_synth.dataset.documents import DatasetDocument, SceneEntry, load_record
from sied_synth.dataset.places import scene_places
from sied_synth.dataset.previews import Previews
from sied_synth.frames.scenes import Scene, Split
from sied_synth.frames.signatures import SceneIndex
from sied_synth.frames.stacks import file_and_number

_SAMPLES, _SAMPLE_BYTES = 8, 4096  # files that merely agree in all these lose nothing by one split


def split_scenes(previews: Previews, out: Path) -> dict[str, SceneEntry]:
    """Add the new scenes, so that the test share comes as near its target as it can."""
    document, scenes = previews.document, previews.scenes
    known, fraction = document.scenes, document.settings.test_fraction
    new = [key for key in scenes if key not in known]
    if not new:
        return known
    splits: dict[str, Split] = {key: entry.split for key, entry in known.items()}
    splits |= {key: own for key in new if (own := scenes[key].split)}
    originals = _originals(scenes, [*known, *new])
    free = [key for key in new if key not in splits and key not in originals]
    trained = list(_training_signatures(previews, out))
    first_test: list[str] = []
    needs_both = 0 < fraction < 1
    # Each split gets a scene that is known to give samples.
    if needs_both and "train" not in splits.values() and (key := next(previews.usable(free), None)):
        splits[key] = "train"
        free.remove(key)
        trained += filter(None, [previews.signature(key)])
    training = SceneIndex(trained)

    def may_be_tested(key: str) -> bool:
        signature = previews.signature(key) if trained else None
        return not (signature and training.matches(signature))

    if needs_both and "test" not in splits.values():
        first_test = list(islice(previews.usable(free, may_be_tested), 1))
    wanted = round(fraction * (len(splits) + len(free))) - list(splits.values()).count("test")
    wanted = max(wanted, len(first_test))
    free.sort(key=lambda key: key not in first_test)
    given = [key for key in new if splits.get(key) == "test"]
    if wanted < len(free) or "train" in splits.values():
        previews.read_signatures([*given, *free[:wanted]])
    splits |= {key: "train" for key in given if not may_be_tested(key)}
    for key in free:
        splits[key] = "test" if wanted > 0 and may_be_tested(key) else "train"
        wanted -= splits[key] == "test"
    splits |= {key: splits[originals[key]] for key in new if key in originals}
    first = max((entry.number + 1 for entry in known.values()), default=0)
    entries = known | {
        key: previews.entry(key, number, splits[key])
        for number, key in enumerate(sorted(new), first)
    }
    if "train" in splits.values():
        unsigned = [key for key, e in entries.items() if e.split == "test" and not e.signature]
        previews.read_signatures(unsigned)
        for key in filter(may_be_tested, unsigned):
            entries[key] = entries[key].model_copy(update={"signature": previews.signature(key)})
    return dict(sorted(entries.items()))


def _originals(scenes: dict[str, Scene], keys: list[str]) -> dict[str, str]:
    """For each scene whose file is a copy of an earlier one's, that one. Nothing is decoded."""
    first_with: dict[object, str] = {}
    originals = {}
    for key in (key for key in keys if key in scenes):
        with suppress(OSError):  # reading it will say why
            if (first := first_with.setdefault(_glance(scenes[key].long), key)) != key:
                originals[key] = first
    return originals


def _glance(path: Path) -> tuple[int, int | None, bytes]:
    file, number = file_and_number(path)
    size, digest = file.stat().st_size, hashlib.sha256()
    with file.open("rb") as opened:
        for sample in range(_SAMPLES):
            opened.seek(size * sample // _SAMPLES)
            digest.update(opened.read(_SAMPLE_BYTES))
    return size, number, digest.digest()


def _training_signatures(previews: Previews, out: Path) -> Iterator[str]:
    """Of the scenes that have training samples already. Format 1 stored none."""
    unsigned = []
    for key in previews.document.scenes:
        records = (load_record(out, place.id) for place in scene_places(previews.document, key))
        sample = next((record.sample for record in records if record and record.sample), None)
        if sample and sample.split == "train" and sample.signature:
            yield sample.signature
        elif sample and sample.split == "train":
            unsigned.append(key)
    previews.read_signatures(unsigned)
    yield from filter(None, map(previews.signature, unsigned))


def index_of_test_scenes(document: DatasetDocument) -> SceneIndex:
    return SceneIndex([entry.signature for entry in document.scenes.values() if entry.signature])
