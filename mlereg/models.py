"""The regression models."""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from functools import partial
from numbers import Integral
from typing import Any, Self, cast

import numpy as np

from mlereg import storage
from mlereg.coefficients import by_position, in_order
from mlereg.derivatives import Array, Derivatives
from mlereg.design.arrays import plan_arrays
from mlereg.design.plan import Options, Plan
from mlereg.design.sample import Sample, prepare
from mlereg.errors import DataError, NotApplicableError
from mlereg.estimation.climb import Request
from mlereg.estimation.within import with_effects
from mlereg.families import get_family, link_family
from mlereg.families.base import (
    EQUATIONS,
    LOCATION,
    SCALE,
    SELECT,
    SHAPE,
    TAIL,
    ZERO,
    Family,
    prefix_of,
)
from mlereg.families.variants import vary
from mlereg.formula.binding import scope_of
from mlereg.formula.parsing import parse_formula
from mlereg.frames.reading import as_frame, is_dask
from mlereg.inference.covariance import Choice, Covariance
from mlereg.inference.estimate import Estimate
from mlereg.inference.sandwich import dense_scores
from mlereg.keywords import KeywordError, refuse_unknown, spelt_out
from mlereg.likelihood.block import Block
from mlereg.likelihood.expected import expected_information
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.linalg.basis import Basis
from mlereg.newton.methods import checked_maxiter, method_name, print_iteration
from mlereg.prediction.fitted import Fitted
from mlereg.results.mixed_record import MixedFit
from mlereg.results.predictions import MATRICES, predict_with
from mlereg.results.regression import RegressionResults
from mlereg.results.regression_record import RegressionFit
from mlereg.results.regression_specification import RegressionSpecification
from mlereg.results.statsmodels_shim import StatsmodelsRegression
lazy from mlereg.partitioned.sample import prepare_partitions

_LINKS = [f"{prefix_of(equation)}link" for equation in EQUATIONS]
_HURDLE = "hurdle"
# The keywords of every model, and those that formulas add, with their defaults.
KEYWORDS = {"family": "normal", "quasi": False} | dict.fromkeys(_LINKS) | asdict(Options())
FORMULAS = dict.fromkeys([SCALE, SHAPE, TAIL, ZERO, _HURDLE, SELECT])


class Regression(StatsmodelsRegression, saved_as="Regression"):
    """A regression with an equation for each of the family's parameters.

    `regression` makes one from formulas, and documents the keywords.

    Parameters
    ----------
    endog : array_like
        The response.
    exog, exog_scale, exog_shape, exog_tail : array_like, optional
        Each equation's design, with its own constant. None is an intercept alone.
    exog_zero, exog_hurdle : array_like, optional
        The design of ``zero=`` or of ``hurdle=``. Predictions take either as ``exog_zero``.
    **keywords
        As in `regression`, apart from the formulas and ``eval_env``.
    """

    # The scale link of least squares, where it is not the family's own.
    _sigma_link: str | None = None
    # The equation that the formula's terms, or a lone matrix, belong to.
    _main_equation = LOCATION

    @spelt_out(KEYWORDS)
    def __init__(
        self,
        endog: Any,
        exog: Any = None,
        exog_scale: Any = None,
        exog_shape: Any = None,
        exog_tail: Any = None,
        *,
        exog_zero: Any = None,
        exog_hurdle: Any = None,
        **keywords: Any,
    ) -> None:
        designs = {LOCATION: exog, SCALE: exog_scale, SHAPE: exog_shape, TAIL: exog_tail}
        self._read_arrays(endog, designs | {ZERO: exog_zero, _HURDLE: exog_hurdle}, keywords)

    def _read_arrays(self, endog: Any, designs: dict[str, Any], keywords: dict[str, Any]) -> None:
        designs = {name: design for name, design in designs.items() if design is not None}
        family, links, options = self._read_keywords(keywords, designs)
        plan, frame = plan_arrays(family, endog, _by_equation(designs), options)
        self.spec = self._specification(prepare(plan, frame, from_arrays=True), links)

    @classmethod
    def _specification(cls, sample: Sample, links: list[str | None]) -> RegressionSpecification:
        linked = link_family(sample.design.family, links)
        return RegressionSpecification(sample, linked, cls._main_equation)

    @classmethod
    @spelt_out(FORMULAS | KEYWORDS)
    def from_formula(
        cls, formula: str, data: Any, subset: Any = None, *, eval_env: Any = 0, **keywords: Any
    ) -> Self:
        """Make the model from formulas; see `regression`."""
        texts, scope = cls._formulas(formula, keywords), scope_of(eval_env)
        family, links, options = cls._read_keywords(keywords | {"subset": subset}, texts)
        formulas = _by_equation({name: parse_formula(text, name) for name, text in texts.items()})
        plan = partial(Plan.from_formulas, family, formulas, options=options, scope=scope)
        if is_dask(data):
            sample = prepare_partitions(plan, data)
        else:
            frame = as_frame(data)
            sample = prepare(plan(frame), frame)
        return cls.from_spec(cls._specification(sample, links))

    @classmethod
    def _formulas(cls, formula: str, keywords: dict[str, Any]) -> dict[str, str]:
        """Return the formulas by equation, taking theirs out of `keywords`."""
        others = {name: keywords.pop(name, None) for name in FORMULAS}
        return {LOCATION: formula} | {name: x for name, x in others.items() if x is not None}

    @classmethod
    def _read_keywords(
        cls, keywords: dict[str, Any], designs: Collection[str] = ()
    ) -> tuple[Family, list[str | None], Options]:
        """Return the family that the keywords and the given `designs` ask for, and the rest."""
        if SELECT in keywords:
            raise KeywordError("select= needs formulas. Use mlereg.regression(formula, data, ...).")
        for name in keywords:
            if (equation := name.removeprefix("exog_")) in FORMULAS.keys() - {SELECT}:
                raise KeywordError(
                    f"{cls.__name__} takes no {name}= here. To model both the location and the "
                    f"{equation}, use mlereg.regression(formula, data, {equation}='~ z'), or with "
                    f"arrays mlereg.Regression(endog, exog, exog_{equation}=...)."
                )
        refuse_unknown(keywords, FORMULAS | KEYWORDS)
        family = get_family(keywords.pop("family", KEYWORDS["family"]))
        links = {name: keywords.pop(name, None) for name in _LINKS}
        if family.circular:
            raise DataError(
                f"The density {family.name} is circular, so a linear location has a peak for every "
                "turn, and its slope can come out with either sign. Write the likelihood for "
                "mlereg.maximize, with a location such as mu + 2 * np.arctan(x @ beta)."
            )
        variant = {name: name in designs for name in (ZERO, _HURDLE, SELECT)}
        variant["trials"] = keywords.get("trials") is not None
        family = vary(family, link=links["link"], quasi=bool(keywords.pop("quasi", 0)), **variant)
        if family.least_squares and links["scale_link"] is None:
            links["scale_link"] = cls._sigma_link
        link_family(family, list(links.values()))  # refuses a wrong link before the data are read
        return family, list(links.values()), Options(**keywords)

    @property
    def family(self) -> Family:
        """The response's distribution."""
        return self.spec.linked.family

    @property
    def formula(self) -> str:
        """The location's formula."""
        return self.spec.design.equation(LOCATION).formula

    def _exog(self, equation: str) -> Array | None:
        matrices = dict(zip(self.family.equations, self.spec.block.matrices, strict=True))
        return _read_only(matrices[equation].to_array().T) if equation in matrices else None

    endog = property(lambda self: _read_only(self.spec.block.outcome.y), doc="The response.")
    exog = property(lambda self: self._exog(LOCATION), doc="The location's design.")
    exog_scale = property(lambda self: self._exog(SCALE), doc="The scale's design.")
    exog_shape = property(lambda self: self._exog(SHAPE), doc="The shape's design.")
    exog_tail = property(lambda self: self._exog(TAIL), doc="The tail's design.")
    exog_zero = property(lambda self: self._exog(ZERO), doc="The design of zero= or hurdle=.")
    exog_select = property(lambda self: self._exog(SELECT), doc="The design of select=.")

    def _raw(self, params: Any) -> tuple[Likelihood, Array]:
        """Return the likelihood in the design's own coefficients, and the point asked for."""
        if self.spec.design.random or self.spec.design.smooths:
            raise NotApplicableError(
                "With random effects or smooths, the coefficients alone give no likelihood. "
                "Use the fit's llf, or fit(fixed=...)."
            )
        bases = tuple(Basis(basis.width) for basis in self.spec.sample.bases)
        raw = replace(self.spec.plain_likelihood, layout=Layout(self.spec.linked, bases))
        if self.spec.design.groupings:
            raw = with_effects(raw, self.spec.design.absorbed)
        return raw, in_order(params, self.spec.names, "params")

    def _sums(self, params: Any, order: int) -> Derivatives:
        likelihood, point = self._raw(params)
        with np.errstate(all="ignore"):
            return likelihood(point, order)

    def _rows(self, params: Any, order: int) -> Derivatives:
        (likelihood, point), block = self._raw(params), self.spec.block
        with np.errstate(all="ignore"):
            block = cast("Block", likelihood.at(point).rows)
            return block.weigh(likelihood.layout.row_derivatives(point, order, block))

    def loglike(self, params: Any) -> float:
        """Return the log-likelihood; -inf where a parameter is out of its range."""
        value = float(self._sums(params, 0).value)
        return -np.inf if np.isnan(value) else value

    def loglikeobs(self, params: Any) -> Array:
        """Return each row's log-likelihood, times its weight."""
        values = self._rows(params, 0).value
        return np.where(np.isnan(values), -np.inf, values)

    def score(self, params: Any) -> Array:
        """Return the exact gradient."""
        return self._sums(params, 1).gradient

    def score_obs(self, params: Any) -> Array:
        """Return each row's gradient, times its weight, as (rows, coefficients)."""
        return dense_scores(self.spec.block, self._rows(params, 1).gradient).T

    def hessian(self, params: Any) -> Array:
        """Return the exact Hessian."""
        return self._sums(params, 2).hessian

    def information(self, params: Any) -> Array:
        """Return the expected information."""
        if unmodelled := self.spec.design.unmodelled:
            raise NotApplicableError(f"This depends on {unmodelled}. Use the observed -hessian().")
        if self.spec.design.groupings:
            raise NotApplicableError("With fe() there is only the observed -hessian().")
        return expected_information(*self._raw(params))

    @spelt_out(MATRICES)
    def predict(
        self,
        params: Any,
        exog: Any = None,
        which: Any = "mean",
        *,
        q: Any = None,
        y: Any = None,
        latent: bool = False,
        **arrays: Any,
    ) -> Any:
        """Predict at any coefficients; the arguments are those of the results' ``predict``."""
        spec, point = self.spec, in_order(params, self.spec.names, "params")
        if spec.design.all_groupings or spec.design.smooths:
            raise NotApplicableError(
                "The coefficients alone lack the effects or smooths. Use the fit's predict."
            )
        fitted = Fitted(spec.design, spec.linked, point, Covariance(np.zeros((len(point), 0))))
        return predict_with(spec, fitted, exog, which, q, y, latent, arrays)

    def fit(
        self,
        start_params: Any = None,
        method: str | None = None,
        maxiter: int | None = None,
        *,
        disp: bool = False,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        fixed: Mapping[str, float] | None = None,
        reml: bool | None = None,
        quadrature: int | None = None,
        **unknown: Any,
    ) -> RegressionResults:
        """Find and check the maximum.

        Parameters
        ----------
        start_params : array_like, Series or dict, optional
            Tried first; automatic starts follow if it leads nowhere. Smooths need their own.
        method : {"Newton-Raphson", "BFGS", "BHHH", "Nelder-Mead"}, optional
            Also under maxLik's and statsmodels' spellings. Newton's method, the
            default, finishes and checks every other.
        maxiter : int, optional
            The most iterations from each start; by default, the search decides.
        disp : bool, default False
            Whether to print each iteration.
        cov_type : str, optional
            "nonrobust", "expected", "opg", "HC0" to "HC3", "cluster", "jackknife", "survey" or
            "HAC". By default "nonrobust", or with ``prob_weights`` or ``quasi`` "HC0".
        cov_kwds : dict, optional
            ``groups`` for "cluster", ``maxlags`` for "HAC", and for either ``use_correction``;
            ``groups`` for "jackknife"; any of ``strata``, ``psu`` and ``fpc`` for "survey".
        use_t : bool, optional
            Whether to use Student's t. With clusters that is the default, on their number
            less one; otherwise it is on n less the number of location coefficients.
        fixed : dict, optional
            Values at which to hold some coefficients, or variance components.
        reml : bool, optional
            By default, ``fe()`` and plain factors of many short groups are corrected for, by
            REML or its kin, and other models are not. False is always plain maximum likelihood.
            True also restricts a normal model without groups, or with random effects in its mean.
        quadrature : int, optional
            The nodes for each random effect; 1 is Laplace's approximation. By default, one
            factor of one or two effects gets as many as the exact maximum needs.

        Returns
        -------
        RegressionResults

        Raises
        ------
        FitError
            If no maximum was found or none exists.

        Examples
        --------
        >>> model = mlereg.regression("income ~ educate", turnout)
        >>> model.fit(cov_type="cluster", cov_kwds={"groups": "age"}).bse.round(3).to_dict()
        {'Intercept': 0.216, 'educate': 0.023, 'scale_Intercept': 0.026}
        """
        if unknown:
            refuse_unknown(unknown, list(inspect.signature(self.fit).parameters)[:-1])
        if quadrature is not None and not (isinstance(quadrature, Integral) and quadrature >= 1):
            raise DataError(f"quadrature must be a whole number from 1 up, not {quadrature!r}.")
        names = self.spec.names
        request = Request(
            start=None if start_params is None else in_order(start_params, names, "start_params"),
            fixed={} if fixed is None else by_position(fixed, self.spec.all_names, "fixed"),
            method=method_name(method),
            maxiter=checked_maxiter(maxiter),
            report=print_iteration if disp else None,
        )
        if (
            cov_type is None
            and reml is not False
            and self.spec.pseudo
            and self.spec.sample.short_groups
        ):
            cov_type = "HC1"  # short groups shrink the residuals
        choice = Choice.of(
            cov_type, cov_kwds, self.spec.pseudo, self.spec.clusters, self.spec.survey
        )
        fit = self._record.of(self.spec, request, reml, quadrature).with_covariance(choice)
        return RegressionResults(
            self if fit.spec is self.spec else self.from_spec(fit.spec), fit.using_t(use_t)
        )

    @property
    def _record(self) -> type[RegressionFit]:
        return MixedFit if self.spec.design.random else RegressionFit

    @classmethod
    def _from_state(cls, state: storage.State) -> Self:
        parts = *storage.restore_sample(state), cls._main_equation, state["k_constant"]
        return cls.from_spec(RegressionSpecification(*parts))

    def _results(self, estimate: Estimate, cov: Covariance, use_t: bool) -> RegressionResults:
        return RegressionResults(self, self._record(self.spec, estimate, cov).using_t(use_t))


def _by_equation(by_keyword: dict[str, Any]) -> dict[str, Any]:
    return {ZERO if name == _HURDLE else name: each for name, each in by_keyword.items()}


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
