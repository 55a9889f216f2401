"""The options under which a model with composites is fitted."""

from collections.abc import Mapping
from typing import Any

from semlite.errors import OptionError
from semlite.models.options import is_listwise
from semlite.syntax import Model


def composites_cov(model: Model, options: Mapping[str, Any], ordinal: bool) -> str:
    """Whether the covariances within composites are "fixed" at the sample's or "free".

    Only the normal likelihood is at its best at the sample's. Any other method, and any correction
    for non-normality, must estimate them, or its test would count them as misfit.
    """
    if not any(formula.op == "<~" for formula in model.formulas):
        if "composites_cov" in options:
            raise OptionError('composites_cov= needs a composite ("<~") in the model.')
        return "fixed"
    unsupported = {
        "ordered variables": ordinal,
        "level: blocks": model.is_two_level,
        "efa() blocks": model.has_efa,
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
    complete = is_listwise(options)
    return options.get("composites_cov", "fixed" if plain and complete else "free")
