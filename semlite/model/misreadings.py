"""Model text that is valid, but may not say what its writer meant."""

from collections.abc import Collection, Iterator, Sequence

from semlite.errors import Diagnostic, listed
from semlite.model.table import ParameterTable
from semlite.syntax import Model
from semlite.syntax.expressions import labels


def misreadings(
    model: Model, table: ParameterTable, groups: Sequence[str], columns: Collection[str] = ()
) -> tuple[Diagnostic, ...]:
    """`groups` are the labels of the data's groups, and `columns` the names of all its columns."""
    return (
        *_labels_across_groups(model, len(groups)),
        *_numbered_headings(model, groups),
        *_columns_as_labels(model, columns),
        *_uncorrelated_products(model, table),
    )


def _labels_across_groups(model: Model, ngroups: int) -> Iterator[Diagnostic]:
    shared = [s for s in model.sections if s.group is None and ngroups > 1]
    tied = [f for s in shared for f in s.formulas if len(f.modifiers) == 1 and f.modifiers[0].label]
    if tied:
        names = list(dict.fromkeys(formula.modifiers[0].label for formula in tied))
        each = ", ".join(f"{names[0]}{g + 1}" for g in range(min(ngroups, 3))) + ", …" * (
            ngroups > 3
        )
        message = (
            f"A single label makes its parameter equal in all {ngroups} groups: {listed(names)}. "
            f"To let the groups differ, give one label to each, as in c({each})."
        )
        variables = tuple(dict.fromkeys(name for f in tied for name in (f.lhs, f.rhs) if name))
        yield Diagnostic("label_ties_groups", message, variables, informative=True)


def _numbered_headings(model: Model, groups: Sequence[str]) -> Iterator[Diagnostic]:
    numbers = [str(g + 1) for g in range(len(groups))]
    if {s.group for s in model.sections} == set(numbers) == set(groups) and numbers != list(groups):
        number, label = next(pair for pair in zip(numbers, groups) if pair[0] != pair[1])
        message = (
            f'The block "group: {number}" was fitted to the rows labelled {label}, since numbered '
            "blocks count the groups in order of first appearance. To match blocks to labels, pass "
            f"group_label=[{', '.join(numbers)}]."
        )
        yield Diagnostic("group_order", message)


def _columns_as_labels(model: Model, columns: Collection[str]) -> Iterator[Diagnostic]:
    slopes = (
        f for s in model.sections for f in s.formulas if f.op == "~" and len(f.modifiers) == 1
    )
    suspects = {(f.modifiers[0].label, f.rhs): f.lhs for f in slopes if f.modifiers[0].label}
    expressions = [d.expression for d in model.definitions]
    expressions += [side for c in model.constraints for side in (c.lhs, c.rhs)]
    for (label, rhs), lhs in suspects.items():
        if label in columns and not any(label in labels(used) for used in expressions):
            message = (
                f"In {lhs} ~ {label}*{rhs}, {label} is only a label for the slope of {rhs}, though "
                f"the data have a column of that name. For an interaction write {lhs} ~ {label} + "
                f"{rhs} + {label}:{rhs}. Otherwise choose another label."
            )
            yield Diagnostic("label_is_column", message, (label, rhs))


def _uncorrelated_products(model: Model, table: ParameterTable) -> Iterator[Diagnostic]:
    """A product of a dependent variable is no fixed predictor, so it gets no covariances."""
    for product, parts in model.products.items():
        for block in table.blocks:
            variables = block.variables
            if product not in variables.predictors or variables.dependent.isdisjoint(parts):
                continue
            pairs = [(r.lhs, r.rhs) for r in block.rows if r.op in ("~", "~~") and r.user]
            linked = {name for pair in pairs if product in pair for name in pair}
            if apart := [
                p for p in dict.fromkeys(parts) if p in variables.observed and p not in linked
            ]:
                others = dict.fromkeys([*apart, *variables.exogenous])
                message = (
                    f"{product} involves a dependent variable, so the model leaves it uncorrelated "
                    f"with {listed(apart)}, which a product rarely is. That inflates χ² and "
                    f"distorts standard errors. Add {product} ~~ {' + '.join(others)}, and the "
                    "covariances among the predictors."
                )
                yield Diagnostic("product_uncorrelated", message, (product, *apart))
                break
