"""The regression models."""

import copy
import inspect
from collections.abc import Mapping
from dataclasses import fields, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from statsmodels.base.model import GenericLikelihoodModel

from mlereg import storage
from mlereg.coefficients import by_position, in_order
from mlereg.derivatives import Array, Derivatives
from mlereg.design.arrays import plan_arrays
from mlereg.design.plan import Options, Plan
from mlereg.design.sample import Sample, prepare
from mlereg.errors import DataError, NotApplicableError
from mlereg.estimation.search import Request
from mlereg.families import FAMILIES, get_family, link_family
from mlereg.families.base import LOCATION, SCALE, SHAPE, Family
from mlereg.families.linked import LinkedFamily
from mlereg.formula.parsing import parse_formula
from mlereg.formula.scope import scope_of
from mlereg.frames.alignment import ways_of
from mlereg.frames.reading import as_frame, is_dask
from mlereg.inference.covariance import Choice, Covariance, covariance
from mlereg.inference.expected import expected_information
from mlereg.inference.fitting import fit
from mlereg.inference.problem import RegressionProblem
from mlereg.inference.sandwich import Clustering, Clusters, dense_scores
from mlereg.keywords import refuse_unknown
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.likelihood.rank import spans_constant
from mlereg.linalg.basis import Basis
from mlereg.loading import restore, saved_as
from mlereg.newton.methods import checked_maxiter, method_name, print_iteration
from mlereg.prediction.fitted import Fitted
from mlereg.results.labels import Labels
from mlereg.results.regression import RegressionResults
from mlereg.results.requests import predict

_LINKS = ("link", "scale_link", "shape_link")
_KEYWORDS = ("family", *_LINKS, *(field.name for field in fields(Options)))


@saved_as("Regression")
class Regression(GenericLikelihoodModel):
    """A regression with an equation for each of the family's parameters.

    `regression` makes one from formulas, and documents the keywords.

    Parameters
    ----------
    endog : array_like
        The response.
    exog, exog_scale, exog_shape : array_like, optional
        Each equation's design, with its own constant. None is an intercept alone.
    **keywords
        As in `regression`, apart from ``scale``, ``shape`` and ``eval_env``.
    """

    # The scale link of the normal family, where it is not the family's own.
    _normal_scale_link: str | None = None
    _exog_is_scale = False
    _saved_name: str
    _results_class = RegressionResults

    def __init__(
        self,
        endog: Any,
        exog: Any = None,
        exog_scale: Any = None,
        exog_shape: Any = None,
        **keywords: Any,
    ) -> None:
        linked, options = self._read_keywords(keywords)
        designs = {LOCATION: exog, SCALE: exog_scale, SHAPE: exog_shape}
        plan, frame = plan_arrays(linked.family, endog, designs, options)
        self._adopt(prepare(plan, frame, from_arrays=True), linked)

    @classmethod
    def from_formula(
        cls, formula: str, data: Any, subset: Any = None, *, eval_env: Any = 0, **keywords: Any
    ) -> Self:
        """Make the model from formulas; see `regression`."""
        texts = cls._formulas(formula, keywords)
        linked, options = cls._read_keywords(keywords | {"subset": subset})
        named = zip((LOCATION, SCALE, SHAPE), texts, strict=True)
        formulas = {name: parse_formula(text, name) for name, text in named}
        scope, model = scope_of(eval_env), cls.__new__(cls)
        plan_for = partial(
            Plan.from_formulas, linked.family, formulas, options=options, scope=scope
        )
        if is_dask(data):
            from mlereg.partitioned.sample import prepare_partitions

            model._adopt(prepare_partitions(plan_for, data), linked)
        else:
            frame = as_frame(data)
            model._adopt(prepare(plan_for(frame), frame), linked)
        return model

    @classmethod
    def _formulas(cls, formula: str, keywords: dict[str, Any]) -> list[str]:
        """Return the three formulas, taking theirs out of `keywords`."""
        others = (keywords.pop(name, None) for name in ("scale", "shape"))
        return [formula, *("~ 1" if text is None else text for text in others)]

    @classmethod
    def _read_keywords(cls, keywords: dict[str, Any]) -> tuple[LinkedFamily, Options]:
        for name in keywords:
            if name in ("scale", "exog_scale", "shape"):
                equation = name.removeprefix("exog_")
                raise TypeError(
                    f"{cls.__name__} takes no {name}= here. To model both the location and the "
                    f"{equation}, use mlereg.regression(formula, data, {equation}='~ z'), or with "
                    f"arrays mlereg.Regression(endog, exog, exog_{equation}=...)."
                )
        refuse_unknown(keywords, ("scale", "shape", *_KEYWORDS))
        family = get_family(keywords.pop("family", "normal"))
        links = [keywords.pop(name, None) for name in _LINKS]
        if family.circular:
            raise DataError(
                f"The density {family.name} is circular, so a linear location has a peak for every "
                "turn, and its slope can come out with either sign. Write the likelihood for "
                "mlereg.maximize, with a location such as mu + 2 * np.arctan(x @ beta)."
            )
        if family.latent_scale and links[0] is not None:
            raise DataError(
                f"family={family.name!r} takes no link={links[0]!r}. A link for a binary outcome "
                "is the probability's, and is never stacked on the latent model. Use "
                "family='logit' or family='probit' alone. For risk ratios use family='poisson', "
                "and for risk differences family='normal', each with fit(cov_type='HC1')."
            )
        if family == FAMILIES["normal"] and links[1] is None:
            links[1] = cls._normal_scale_link
        return link_family(family, links), Options(**keywords)

    def _adopt(self, sample: Sample, linked: LinkedFamily) -> None:
        # statsmodels' constructor is skipped: it would scan the data again, and run an SVD.
        self._sample, self._linked, self._design = sample, linked, sample.design

    @cached_property
    def data(self) -> Any:
        """The labels that statsmodels' tools look for."""
        table = self._sample.table
        return Labels(self.endog_names, self.exog_names, None if table is None else table.index)

    @property
    def family(self) -> Family:
        """The response's distribution."""
        return self._linked.family

    @property
    def formula(self) -> str:
        """The location's formula."""
        return self._design.equations[0].formula

    @property
    def endog_names(self) -> str:
        """The response's name."""
        return self._design.response.code

    @property
    def exog_names(self) -> list[str]:
        """The names of all coefficients, in order."""
        return list(self._design.names)

    @property
    def _terms(self) -> list[str]:
        return self._design.terms

    @property
    def weighting(self) -> str | None:
        """'freq_weights', 'prob_weights' or None."""
        return self._design.weighting

    @property
    def nobs(self) -> float:
        """The number of rows, or the sum of the frequency weights."""
        size = self._sample.size
        return int(size) if size.is_integer() else size

    @property
    def nparams(self) -> int:
        """The number of coefficients."""
        return len(self._design.names)

    @property
    def k_extra(self) -> int:
        """The number of scale and shape coefficients."""
        return self.nparams - self._sample.bases[0].width

    @cached_property
    def k_constant(self) -> int:
        """1 if the location's columns span a constant, and otherwise 0."""
        if any(not piece.factors for piece in self._design.equations[0].pieces):
            return 1
        return int(spans_constant(self._likelihood, 0))

    @property
    def df_model(self) -> float:
        """The number of location coefficients, less the constant."""
        return self._sample.bases[0].width - self.k_constant

    @property
    def df_resid(self) -> float:
        """Observations less coefficients."""
        return self.nobs - self.nparams

    @property
    def _likelihood(self) -> Likelihood:
        sample = self._sample
        if sample.rows is None:
            raise NotApplicableError("This needs the fitted rows, which were removed or not saved.")
        return Likelihood(
            sample.rows, Layout(self._linked, sample.bases), sample.count, sample.size
        )

    @property
    def _block(self) -> Block:
        rows = self._likelihood.rows
        if not isinstance(rows, Block):
            raise NotApplicableError(
                "This would bring every row of the Dask frame into memory. Pass a pandas frame "
                "of the rows wanted, such as data.sample(frac=0.01).compute(), where the method "
                "takes one; predict() also takes a Dask frame."
            )
        return rows

    @property
    def endog(self) -> Array:
        """The fitted rows' response."""
        return _read_only(self._block.outcome.y)

    def _exog(self, equation: int) -> Array | None:
        matrices = self._block.matrices
        return _read_only(matrices[equation].to_array().T) if equation < len(matrices) else None

    exog = property(lambda self: self._exog(0), doc="The location's design.")
    exog_scale = property(lambda self: self._exog(1), doc="The scale's design.")
    exog_shape = property(lambda self: self._exog(2), doc="The shape's design.")

    def _raw(self, params: Any) -> tuple[Likelihood, Array]:
        """Return the likelihood in the design's own coefficients, and the point asked for."""
        likelihood, bases = self._likelihood, tuple(Basis(b.width) for b in self._sample.bases)
        raw = Likelihood(
            likelihood.rows, Layout(self._linked, bases), likelihood.count, likelihood.size
        )
        return raw, in_order(params, self._design.names, "params")

    def _sums(self, params: Any, order: int) -> Derivatives:
        likelihood, point = self._raw(params)
        return likelihood(point, order)

    def _rows(self, params: Any, order: int) -> Derivatives:
        (likelihood, point), block = self._raw(params), self._block
        with np.errstate(all="ignore"):
            return block.weigh(likelihood.layout.row_derivatives(point, order, block))

    def loglike(self, params: Any) -> float:
        """Return the log-likelihood; -inf where a parameter is out of its range."""
        value = float(self._sums(params, 0).value)
        return -np.inf if np.isnan(value) else value

    def nloglike(self, params: Any) -> float:
        """Return the negative log-likelihood."""
        return -self.loglike(params)

    def loglikeobs(self, params: Any) -> Array:
        """Return each row's log-likelihood, times its weight."""
        values = self._rows(params, 0).value
        return np.where(np.isnan(values), -np.inf, values)

    def score(self, params: Any) -> Array:
        """Return the exact gradient."""
        return self._sums(params, 1).gradient

    def score_obs(self, params: Any) -> Array:
        """Return each row's gradient, times its weight, as (rows, coefficients)."""
        return dense_scores(self._block, self._rows(params, 1).gradient).T

    def hessian(self, params: Any) -> Array:
        """Return the exact Hessian."""
        return self._sums(params, 2).hessian

    def information(self, params: Any) -> Array:
        """Return the expected information."""
        if self._design.response.gives_bounds:
            raise NotApplicableError("With Surv or Interval there is only the observed -hessian().")
        return expected_information(*self._raw(params))

    def predict(self, params: Any, exog: Any = None, which: Any = "mean", **keywords: Any) -> Any:
        """Predict at any coefficients; the arguments are those of the results' ``predict``."""
        point = in_order(params, self._design.names, "params")
        fitted = Fitted(self._design, self._linked, point, Covariance(np.zeros((len(point), 0))))
        return predict(self, fitted, exog, which, **keywords)

    def hessian_factor(self, *args: Any, **kwargs: Any) -> None:
        """Refuse, since several equations have no one factor per row."""
        raise NotApplicableError("This model has several equations. Use hessian(params).")

    def expandparams(self, params: Any) -> None:
        """Refuse; results always hold every coefficient."""
        raise NotApplicableError("Hold coefficients with fit(fixed={'name': value}).")

    reduceparams = expandparams

    def initialize(self) -> None:
        """Do nothing: a model is complete once made, and never changes."""

    def _clusters(self, groups: Any) -> Clustering:
        sample, rows, ways = self._sample, self._likelihood.rows, ways_of(groups)
        if sample.table is None:
            from mlereg.partitioned.clusters import PartitionClusters

            return PartitionClusters.of(rows, ways)
        return Clusters.of([sample.alignment.series(way, "groups") for way in ways])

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
        reml: bool = False,
        **unknown: Any,
    ) -> RegressionResults:
        """Find and check the maximum.

        Parameters
        ----------
        start_params : array_like, Series or dict, optional
            Tried first; automatic starts follow if it leads nowhere.
        method : {"Newton-Raphson", "BFGS", "BHHH", "Nelder-Mead"}, optional
            Also under maxLik's and statsmodels' spellings. Newton's method, the
            default, finishes and checks every other.
        maxiter : int, optional
            The most iterations; by default 200 from each start.
        disp : bool, default False
            Whether to print each iteration.
        cov_type : {"nonrobust", "expected", "opg", "HC0", "HC1", "cluster", "HAC"}, optional
            By default "nonrobust", or with ``prob_weights`` "HC0".
        cov_kwds : dict, optional
            ``groups`` for "cluster", ``maxlags`` for "HAC", and for either ``use_correction``.
        use_t : bool, optional
            Whether to use Student's t. With clusters that is the default, on their number
            less one; otherwise it is on n less the number of location coefficients.
        fixed : dict, optional
            Values at which to hold some coefficients.
        reml : bool, default False
            Whether to maximise the restricted likelihood of the normal family.

        Returns
        -------
        RegressionResults

        Raises
        ------
        FitError
            If no maximum was found or none exists.
        """
        if unknown:
            refuse_unknown(unknown, list(inspect.signature(self.fit).parameters)[:-1])
        names, likelihood = self._design.names, self._likelihood
        request = Request(
            start=None if start_params is None else in_order(start_params, names, "start_params"),
            fixed={} if fixed is None else by_position(fixed, names, "fixed"),
            method=method_name(method),
            maxiter=checked_maxiter(maxiter),
            reml=bool(reml),
            report=print_iteration if disp else None,
        )
        choice = Choice.of(cov_type, cov_kwds, self.weighting, self._clusters)
        estimate, likelihood, information = fit(self._sample, likelihood, request)
        problem = RegressionProblem(self._sample, likelihood, request.reml, information)
        found = covariance(problem, estimate, choice, names)
        return RegressionResults(self, estimate, found, use_t, problem, choice)

    def _like(self, sample: Sample) -> Self:
        """Return this model on a changed sample."""
        model = type(self).__new__(type(self))
        model._adopt(sample, self._linked)
        return model

    def _without_rows(self) -> Self:
        model = self._like(replace(self._sample, rows=None, table=None, frame=None, positions=None))
        model.k_constant = self.k_constant
        return model

    def _state(self) -> dict[str, Any]:
        head = {"model": self._saved_name, "k_constant": self.k_constant}
        return head | storage.sample_state(self._sample, self._linked)

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        model = cls.__new__(cls)
        model._adopt(*storage.restore_sample(state))
        model.k_constant = state["k_constant"]
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (storage.portable(self._state()),)

    def __copy__(self) -> Self:
        twin = self._like(self._sample)
        twin.__dict__ |= self.__dict__
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return copy.copy(self)  # a sample never changes


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
