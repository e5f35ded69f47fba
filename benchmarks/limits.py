"""Random censoring and truncation of a drawn response."""

import numpy as np


def observed(generator, model, limits, y):
    """Return the response's columns and formula, the sampled rows, their bounds and keywords."""
    rows, keywords, columns, response = len(y), {}, {"y": y}, "y"
    sampled, lower, upper, window = np.ones(rows, bool), y.copy(), y.copy(), None
    discrete = model.outcome in ("count", "successes")
    # Limits stay off an atom at zero, of which it would be unclear whether they hold it.
    inner = y[(y != 0) & ~np.isnan(y)]
    if not len(inner):
        return columns, response, sampled, lower, upper, window, keywords

    def pair(name, low, high):
        """Draw limits at some quantiles: on one side or both, shared or per row."""
        sides, ends = (
            [(0, 1), (1, 0), (1, 1)][generator.integers(3 if model.left_limits else 1)],
            [],
        )
        per_row = generator.uniform() < 0.3
        for side, present, shares in zip(("left", "right"), sides, (low, high), strict=True):
            end = np.quantile(inner, generator.uniform(*shares, rows if per_row else None))
            ends.append(end if present else None)
            if present and per_row:
                columns[f"{name}_{side}"] = end
        names = (f"{name}_{side}" for side in ("left", "right"))
        keywords[name] = tuple(n if n in columns else e for n, e in zip(names, ends, strict=True))
        return [
            default if e is None else e for e, default in zip(ends, (-np.inf, np.inf), strict=True)
        ]

    if "truncated" in limits:
        left, right = pair("truncate", (0.02, 0.2), (0.85, 0.98))
        sampled = (y > left) & (y < right)
        window = (np.floor(left), np.ceil(right) - 1) if discrete else (left, right)
    if "censored" in limits:
        left, right = pair("censor", (0.25, 0.5), (0.55, 0.8))
        lower = np.where(y <= left, -np.inf, np.where(y >= right, right, y))
        upper = np.where(y >= right, np.inf, np.where(y <= left, left, y))
    if limits == "Surv":
        end = np.quantile(inner, generator.uniform(0.2, 1, rows))
        lower, upper = np.minimum(y, end), np.where(y > end, np.inf, y)
        columns, response = {"time": lower, "event": lower == upper}, "Surv(time, event)"
    if limits == "Interval":
        cuts = np.quantile(inner, np.linspace(0, 1, generator.integers(4, 12))[1:-1])
        cuts, place = np.r_[-np.inf, cuts, np.inf], np.searchsorted(cuts, np.nan_to_num(y))
        exact = generator.uniform(size=rows) < generator.choice([0, 0.5])
        exact |= np.isnan(y) | ((y == 0) & (not model.left_limits))
        lower, upper = np.where(exact, y, cuts[place]), np.where(exact, y, cuts[place + 1])
        columns, response = {"low": lower, "high": upper}, "Interval(low, high)"
    if window:
        lower, upper = np.maximum(lower, window[0]), np.minimum(upper, window[1])
    return columns, response, sampled, lower, upper, window, keywords
