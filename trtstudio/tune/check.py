"""How far a build's answers lie from the FP32 CPU reference, and where FP16 would overflow."""

import contextlib
from dataclasses import dataclass, replace

from trtstudio.build.compiler import existing_build, obtain, prepare, record_proof
from trtstudio.build.job import Job
from trtstudio.build.monitor import Monitor
from trtstudio.build.process import WorkerError
from trtstudio.build.validator import get_skip_reason
from trtstudio.cache.manifest import Case, Proof
from trtstudio.errors import BuildError, InputError
from trtstudio.explain.description import Section
from trtstudio.explain.inside import Overflow, first_overflow
from trtstudio.validation.tolerances import get_tolerance


@dataclass(frozen=True)
class Check:
    passed: bool | None
    """None where the engine could not be compared."""
    summary: str
    tolerance: float
    cases: list[Case]
    overflow: Overflow | None
    range_text: str

    @property
    def needs_action(self) -> bool:
        return self.passed is False or bool(self.overflow and not self.overflow.is_mask)

    @property
    def sections(self) -> list[Section]:
        rows = [
            (output, case.name, error if isinstance(error, str) else f"{error:.2g}")
            for case in self.cases
            for output, error in case.errors.items()
        ]
        return (
            [Section("Largest difference, as a share of the largest value", rows, ("Output", "Case", "Error"))]
            if rows
            else []
        )


def without_verbatim(job: Job) -> Job:
    if job.settings.verbatim:
        raise InputError("Measuring needs TRT Studio's own builds.", "Turn verbatim mode off.")
    return replace(job, settings=replace(job.settings, prove=True))


def check(job: Job, monitor: Monitor) -> Check:
    """Validates the job's build afresh, and records a failure with it."""
    recipe, _ = prepare(replace(without_verbatim(job), is_check=True), monitor)
    tolerance = get_tolerance(recipe.settings, recipe.model)
    if reason := get_skip_reason(recipe):
        proof, summary = Proof("not-run", tolerance=tolerance.explicit or 0), f"The engine was not run. {reason}"
        manifest = existing_build(recipe)
    else:
        manifest = obtain(recipe, monitor)[0]
        proof, summary = manifest.proof, f"The engine is {manifest.proof}."
    try:
        overflow = first_overflow(recipe, monitor)
        range_text = str(overflow or "On the CPU, no value leaves FP16's range.")
    except WorkerError as error:
        overflow, range_text = None, f"The CPU cannot run the model, so its values are unknown: {error.cause}"
    # Where the engine could not be compared, an overflow is the only evidence on an FP16 build.
    is_suspect = overflow and not overflow.is_mask and tolerance.precision == "fp16"
    if is_suspect and not manifest:
        # Without a build to record it with, the next compile would publish one with no warning.
        with contextlib.suppress(BuildError):
            manifest = obtain(recipe, monitor)[0]
    if is_suspect and overflow and manifest and manifest.proof.status in ("ran", "not-run"):
        reason = f"{overflow.operator} {overflow.node or overflow.tensor!r} overflows FP16 ({overflow.case})"
        digests = [sample.digest for sample in recipe.samples]
        manifest = record_proof(recipe, manifest, replace(proof, status="failed", reason=reason, inputs=digests))
    if manifest and manifest.proof.status == "failed":
        proof, summary = manifest.proof, f"The build {recipe.folder.name} {manifest.proof}."
        summary += " Only a passing check with the same samples and no looser tolerance clears that."
    passed = {"proven": True, "failed": False}.get(proof.status)
    return Check(passed, summary, proof.tolerance, proof.cases, overflow, range_text)
