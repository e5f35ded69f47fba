"""A continuous scipy distribution as a family."""

from functools import partialmethod
from typing import Any

import numpy as np

from mlereg.derivatives import Orders, next_entries
from mlereg.errors import DataError
from mlereg.families.base import Parameter
from mlereg.families.catalogue.kernels import Kernel
from mlereg.families.catalogue.location_scale import LocationScale
from mlereg.families.links import IDENTITY, LOG, LOGIT, Link
from mlereg.families.numerics.differences import differences


class _ScipyKernel(Kernel):
    def __init__(self, scipy: Any, shape_link: Link, shape: float) -> None:
        self.scipy, self.shape_link = scipy, shape_link
        shapes = [shape_link.inverse(shape)] * scipy.numargs
        low, self.mean, high = scipy.ppf([0.25, 0.5, 0.75], *shapes)
        self.sd = (high - low) / 1.349

    def _differences(self, name: str, *u: Any) -> Orders:
        def at(z: Any, *shape: Any) -> Any:
            return getattr(self.scipy, name)(z, *map(self.shape_link.inverse, shape))

        # Far out, a log density changes by shares of z, and a unit's step would be all rounding.
        orders = differences(at, u, [np.maximum(np.abs(u[0]), 1.0), 1.0][: len(u)])
        yield next(orders)
        # A row at a threshold of zero has no slope in z, and the scale's derivatives need none.
        for _ in range(2):
            entries = next_entries(orders)
            yield [np.where((u[0] == 0) & ~np.isfinite(each), 0.0, each) for each in entries]

    log_density = partialmethod(_differences, "logpdf")
    log_cdf = partialmethod(_differences, "logcdf")
    log_sf = partialmethod(_differences, "logsf")


class ScipyFamily(LocationScale):
    """A continuous scipy distribution, with equations for ``loc``, ``scale`` and its shape."""

    numerical = resists_outliers = True
    location_is_mean = False

    def __init__(self, scipy: Any) -> None:
        if scipy.numargs > 1:
            raise DataError(
                f"scipy.stats.{scipy.name} has {scipy.numargs} shape parameters "
                f"({scipy.shapes}), and at most one is supported. Fix the others in a "
                "function, and pass it to mlereg.Family.from_logpdf."
            )
        self.name = f"scipy.stats.{scipy.name}"
        self.parameters = (Parameter("location", IDENTITY), Parameter("scale", LOG, role="spread"))
        link = _shape_link(scipy) if scipy.numargs else IDENTITY
        starts = (0.1, -0.1, 2.0, -2.0) if link is IDENTITY else (1.2, 0.0, 2.5)
        if scipy.numargs:
            self.parameters += (Parameter(f"shape {scipy.shapes}", link, starts=starts),)
        self.kernel = _ScipyKernel(scipy, link, starts[0])


def _shape_link(scipy: Any) -> Link:
    """Choose the link from the shapes for which scipy reports a support."""
    valid = tuple(not np.isnan(scipy.support(shape)[0]) for shape in (-7.5, -0.01, 0.01, 0.99, 7.5))
    domains = {
        (True, True, True, True, True): IDENTITY,
        (False, False, True, True, True): LOG,
        (False, False, True, True, False): LOGIT,
    }
    if valid not in domains:
        raise DataError(
            f"The shape of scipy.stats.{scipy.name} ranges over neither all numbers, the "
            "positive ones nor (0, 1). Rescale it in a function for mlereg.Family.from_logpdf."
        )
    return domains[valid]
