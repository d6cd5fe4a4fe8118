"""The answer to "can I trust it?": the verdict in words, and what it does and doesn't cover."""

from dataclasses import dataclass

from sied_synth.frames.camera_names import SIMULATED
from sied_synth.report.page import Section, Tone
from sied_synth.sensor.built_in import describe_built_in
from sied_synth.sensor.documents import Camera
from sied_synth.verification.real.causes import causes_of
from sied_synth.verification.real.check import RealCheck
from sied_synth.verification.real.claim import Claim
from sied_synth.verification.real.coverage import Coverage, coverage_of


@dataclass(frozen=True)
class Trust:
    words: str
    causes: list[str]
    """Of a failure. There are none for a pass."""
    coverage: Coverage

    @property
    def is_checked(self) -> bool:
        return bool(self.coverage.checked_at) and not self.causes

    @property
    def tone(self) -> Tone:
        return "bad" if self.causes else "good" if self.is_checked else "unproven"

    @property
    def lead(self) -> str:
        """For a page, whose summary says the rest."""
        if len(self.causes) > 1:
            return f"Failed: {self.causes[0]}; and more, as listed below."
        return self.words.partition(" Not covered: ")[0]

    def summary(self, other_advice: list[str]) -> list[Section]:
        coverage = self.coverage
        advice = [*([_AFTER_FAILURE] if self.causes else coverage.to_shoot), *other_advice]
        first = Section("What real frames have shown", items=coverage.covered or ["Nothing yet."])
        return [
            Section("What failed", items=self.causes) if self.causes else first,
            Section("What is not covered", items=coverage.not_covered),
            Section("What to shoot next", items=advice or ["Nothing more is needed."]),
        ]


_AFTER_FAILURE = (
    "If real frames disagree, check that they and the profile's are from one camera, with the "
    "same settings. Then shoot new darks and flats, and calibrate again."
)


def trust_in(
    checks: list[RealCheck], claim: Claim, camera: Camera, other_causes: list[str]
) -> Trust:
    """`other_causes` are the failures that were found without real frames."""
    coverage, causes = coverage_of(checks, claim), causes_of(checks, claim.noise) + other_causes
    if causes:
        return Trust(f"Failed: {'; '.join(causes)}.", causes, coverage)
    if coverage.checked_at:
        own = " (here, a simulated camera's own captures)" if camera.name == SIMULATED else ""
        words = f"Passed: checked against real frames{own} at {', '.join(coverage.checked_at)}."
    elif claim.knows_dark_current or camera.built_in:
        words = "Passed: self-consistent only, since no real dim frames have confirmed the gain."
    else:
        words = (
            "Passed: self-consistent only, since dark current is unmeasured and no real dim "
            "frames of about this exposure time could show a fault."
        )
    if camera.built_in:
        words += f" {describe_built_in(camera.built_in)}"
    words += f" Not covered: {'; '.join(coverage.not_covered)}."
    if not coverage.checked_at:
        words += f" To shoot: {coverage.to_shoot[0]}"
    return Trust(words, [], coverage)
