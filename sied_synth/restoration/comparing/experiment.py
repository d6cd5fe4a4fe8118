"""Running a comparison in its folder: what is done is kept, and the rest is trained and scored."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

import torch

from sied_synth.errors import InputError
from sied_synth.frames.read import frame_fingerprint
from sied_synth.progress import share_bar, track
from sied_synth.restoration.comparing.crops import Darkener, PairedBatches, conditions_of
from sied_synth.restoration.comparing.results import ALL, Comparison, NetworkScores
from sied_synth.restoration.comparing.training import Schedule, trained_network
from sied_synth.restoration.comparing.unet import RawUNet
from sied_synth.restoration.data.crops import Crops
from sied_synth.restoration.data.pairs import Pair, PairSet
from sied_synth.restoration.data_hash import data_hash
from sied_synth.restoration.scoring.pairs import RawPair, RawPairs
from sied_synth.restoration.scoring.protocol import packed, score_planes
from sied_synth.restoration.scoring.results import Scores, mean_scores
from sied_synth.restoration.scoring.tables import table_files, table_names, write_files
from sied_synth.storage import documents
from sied_synth.storage.files import delete_files, digest_of
from sied_synth.storage.output import OutputFolder

log = logging.getLogger(__name__)

RESULT, TABLES, _NETWORKS = "comparison.json", "comparison", "networks"
Key = tuple[str, int]
"""A network's noise model and seed."""


@dataclass(frozen=True)
class Experiment:
    training: PairSet
    """A dataset's training samples, with its profile."""
    test: RawPairs
    schedule: Schedule
    device: torch.device

    def run(
        self, arms: Mapping[str, Darkener], seeds: int, output: OutputFolder, overwrite: bool
    ) -> Comparison:
        """`arms` holds each row's way to make a dark crop, by the row's name."""
        fitted = self._fitted_to_references()
        recipe = fitted._recipe()
        folder = f"{_NETWORKS}/{recipe[:12]}/"
        # Seed by seed, so that the networks which are compared are trained soon after each other.
        names = {
            (noise, seed): f"{folder}{noise}-{seed}.safetensors"
            for seed, noise in product(range(seeds), arms)
        }
        with output.writing():
            others = {n for n in output.names if n.startswith(_NETWORKS) and folder not in n}
            if others and not overwrite:
                raise InputError(
                    f"{output.path} holds a comparison of other data or settings. Pass --overwrite "
                    "to replace it, or choose another --out."
                )
            ours = [*names.values(), RESULT, *table_names(TABLES)]
            output.check_free(ours)
            output.list_files({*output.names, *ours})
            scores = _earlier_scores(output, recipe)
            if to_do := {key: name for key, name in names.items() if key not in scores}:
                scores |= fitted._score(fitted._train(arms, to_do, output))
            comparison = Comparison(
                recipe=recipe,
                schedule=fitted.schedule,
                pairs={band: len(places) for band, places in self._bands().items()},
                networks=[scores[key] for key in product(arms, range(seeds))],
                left_out=self.test.left_out,
                doubted=self.test.doubted,
            )
            tables = table_files(TABLES, comparison.table(), comparison.numbers())
            write_files(output, tables | {RESULT: comparison.to_json(indent=2)})
            output.check_no_inputs(others)
            delete_files(output.path, others)
            output.list_files(output.names - others)
        return comparison

    @property
    def _period(self) -> int:
        assert self.training.profile
        return len(self.training.profile.camera.pattern)

    def _fitted_to_references(self) -> "Experiment":
        """With one sample for each reference, and a crop that most of them hold."""

        def room(pair: Pair) -> int:
            assert pair.entry
            x, y, width, height = pair.entry.crop
            return min(width - -x % self._period, height - -y % self._period)

        with torch.device("meta"):
            stride = RawUNet(self.schedule.widths, self._period).stride
        pairs = self.training.one_for_each_reference()
        median = sorted(map(room, pairs))[len(pairs) // 2]
        if not (crop := min(self.schedule.crop, median) // stride * stride):
            raise InputError(
                f"The references in {self.training.folder} are {median} pixels a side, and this "
                f"network needs {stride}. Generate the dataset with a larger --crop."
            )
        large = [pair for pair in pairs if room(pair) >= crop]
        if small := len(pairs) - len(large):
            log.warning("%d references are under %d pixels a side, and are not used.", small, crop)
        schedule = self.schedule.model_copy(update={"crop": crop})
        return replace(self, training=replace(self.training, pairs=large), schedule=schedule)

    def _recipe(self) -> str:
        def described(each: RawPair) -> tuple[object, ...]:
            pair = each.pair
            files = pair.entry.sha256 if pair.entry else list(map(frame_fingerprint, pair.files))
            return pair.id, pair.band, each.ratio, files

        tested = [described(each) for each in self.test.pairs]
        return digest_of(data_hash(self.training), self.schedule.model_dump(), tested)

    def _train(
        self, arms: Mapping[str, Darkener], names: dict[Key, str], output: OutputFolder
    ) -> dict[Key, RawUNet]:
        assert self.training.profile
        conditions = conditions_of(self.test, self.training.profile.sensor)
        schedule, networks = self.schedule, dict[Key, RawUNet]()
        with output.scratch() as scratch, share_bar("Training") as show:
            crops = Crops(self.training, fresh=True, scratch=scratch)
            for (noise, seed), name in names.items():
                status = f"Training {len(networks) + 1} of {len(names)}: {noise}, seed {seed}"

                def report(step: int, status: str = status) -> None:
                    show((len(networks) + step / schedule.steps) / len(names), status)

                shape = schedule.batch, schedule.crop
                batches = PairedBatches(crops, conditions, arms[noise], seed, shape)
                networks[noise, seed] = trained_network(
                    batches, schedule, self._period, seed, output.path / name, self.device, report
                )
            del crops, batches  # they map the scratch folder's files
        return networks

    def _score(self, networks: dict[Key, RawUNet]) -> dict[Key, NetworkScores]:
        """Every network is given the same input, with the profile's fixed pattern removed."""
        scores: dict[Key, list[Scores]] = {key: [] for key in networks}
        for each in track(self.test.pairs, "Scoring"):
            low, period = each.pair.low(), self._period
            x, y, width, height = low.image.usable_box()
            dx, dy = -(low.window.x + x) % period, -(low.window.y + y) % period
            part = slice(y + dy, y + height), slice(x + dx, x + width)
            amplified = low.image.signal(each.ratio / low.span_dn)[part]
            reference = packed(each.reference()[part], period)
            for key, network in networks.items():
                result = packed(network.denoise(amplified), period)
                scores[key].append(score_planes(result, reference))
        return {
            (noise, seed): NetworkScores(
                noise=noise,
                seed=seed,
                bands={
                    band: mean_scores([of_pairs[place] for place in places])
                    for band, places in self._bands().items()
                },
            )
            for (noise, seed), of_pairs in scores.items()
        }

    def _bands(self) -> dict[str, list[int]]:
        """Where each band's pairs stand among the test pairs."""
        names = [each.pair.band for each in self.test.pairs]
        return {
            band: [place for place, name in enumerate(names) if band in (name, ALL)]
            for band in (*self.test.bands, ALL)
        }


def _earlier_scores(output: OutputFolder, recipe: str) -> dict[Key, NetworkScores]:
    try:
        earlier = documents.load(Comparison, output.path / RESULT)
    except (FileNotFoundError, InputError):  # the networks are kept, and are scored again
        return {}
    scores = earlier.networks if earlier.recipe == recipe else []
    return {(each.noise, each.seed): each for each in scores}
