"""What is wrong with a fit, in terms of the user's variables."""

from collections.abc import Iterator

import numpy as np

from semlite.errors import Diagnostic, listed
from semlite.estimators.fitting import Solved
from semlite.inference.analysis import Analysis
from semlite.model.ram import matrices

INADMISSIBLE = frozenset({"negative_variance", "not_positive_definite"})


def diagnose(analysis: Analysis) -> tuple[Diagnostic, ...]:
    solved = analysis.solved
    found = [*analysis.sample.diagnostics]
    found += [note for discrepancy in solved.discrepancies for note in discrepancy.diagnostics]
    if not analysis.converged:
        message = f"The fit {solved.outcome.status.value}. Its estimates are not results."
        return (*found, Diagnostic("not_converged", message))
    return (*found, *_identification(analysis), *inadmissible(solved))


def _identification(analysis: Analysis) -> Iterator[Diagnostic]:
    if analysis.covariance.inverse.flat.size:
        open_ = np.concatenate(
            [analysis.covariance.unidentified(s) for s in analysis.solved.slopes]
        )
        names = [name for name, bad in zip(analysis.table.names, open_) if bad]
        yield Diagnostic("not_identified", f"The model is not identified: {listed(names)}.")


def inadmissible(solved: Solved) -> Iterator[Diagnostic]:
    for layout in solved.layouts:
        variables = layout.block.variables
        names = np.array([*variables.observed, "", *variables.latent])
        covariances = matrices(layout.x, layout.ram)[1]
        if (negative := covariances.diagonal() < -1e-8).any():
            blamed = tuple(names[negative].tolist())
            yield Diagnostic("negative_variance", f"Negative variance: {listed(blamed)}.", blamed)
        elif np.linalg.eigvalsh(covariances)[0] < -1e-8:
            yield Diagnostic("not_positive_definite", "The covariances are not positive definite.")
