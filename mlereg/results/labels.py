"""What statsmodels' tools look for on a model."""

from typing import Any, NoReturn

from mlereg.errors import NotApplicableError


def _refuse_anova(owner: Any) -> NoReturn:
    raise NotApplicableError(
        "A likelihood model has no sums of squares for anova_lm. Test each term with "
        "fit.wald_test_terms(), and nested fits with mlereg.compare(small, large) or "
        "large.compare_lr_test(small)."
    )


NO_ANOVA = property(_refuse_anova, doc="Refuses: only ``anova_lm`` reads this.")


class Labels:
    """A model's ``data``: the names of its response, coefficients and rows."""

    design_info = model_spec = NO_ANOVA

    def __init__(self, response: str, names: list[Any], rows: Any = None) -> None:
        self.ynames, self.row_labels = response, rows
        self.xnames = self.param_names = self.cov_names = names
