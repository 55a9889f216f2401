"""The options under which a model with composites is fitted."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from semlite.errors import OptionError
from semlite.estimators.composite import estimate_composites, refit_composites
from semlite.models.estimators import Estimator
from semlite.syntax import Model


def composites_cov(model: Model, options: Mapping[str, Any], ordinal: bool) -> str:
    """Whether the covariances within composites are "fixed" at the sample's or "free".

    Only the normal likelihood is at its best at the sample's. Any other method, and any correction
    for non-normality, must estimate them, or its test would count them as misfit.
    """
    formulas = [formula for section in model.sections for formula in section.formulas]
    if not any(formula.op == "<~" for formula in formulas):
        if "composites_cov" in options:
            raise OptionError('composites_cov= needs a composite ("<~") in the model.')
        return "fixed"
    unsupported = {
        "ordered variables": ordinal,
        "level: blocks": any(section.level is not None for section in model.sections),
        "efa() blocks": any(formula.efa for formula in formulas),
        "aux=": options.get("aux"),
    }
    for what in (what for what, present in unsupported.items() if present):
        raise OptionError(
            f'Composites ("<~") cannot be combined with {what}. Add the indicators up with weights '
            "of your own, or use them as separate predictors."
        )
    plain = (
        options.get("estimator", "ML") == "ML"
        and options.get("se", "none") in ("standard", "bootstrap", "none")
        and options.get("test", "standard") in ("standard", "bollen.stine")
        and options.keys().isdisjoint(("cluster", "sampling_weights"))
    )
    if not plain and options.get("composites_cov") == "fixed":
        raise OptionError(
            'composites_cov="fixed" needs estimator="ML" without robust corrections, clusters or '
            "weights, as the test would be wrong. Leave it out."
        )
    complete = options.get("missing", "listwise") == "listwise"
    return options.get("composites_cov", "fixed" if plain and complete else "free")


def for_composites(estimator: Estimator) -> Estimator:
    refit = partial(refit_composites, estimator.discrepancy)
    return replace(estimator, search=estimate_composites, refit=refit)
