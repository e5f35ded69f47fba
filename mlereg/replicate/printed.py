"""What R printed. Figures are text, because their digits set the tolerance."""

from typing import NamedTuple


class MaxLik(NamedTuple):
    """A maxLik fit: each of our coefficients with R's estimate and standard error."""

    varies: str
    terms: str
    loglik: str
    coefficients: dict[str, tuple[str, str]]


class Lm(NamedTuple):
    """An lm fit: each coefficient's estimate, standard error, t and, where shown, p.

    The `statistics` are the residual SE, its degrees of freedom, R2, adjusted R2 and F.
    """

    coefficients: dict[str, tuple[str, ...]]
    statistics: tuple[str, ...]
    residual_quantiles: tuple[str, ...]


_FIRST = {
    "Intercept": ("-0.65207", "0.20827"),
    "educate": ("0.37613", "0.01663"),
    "scale_Intercept": ("2.52613", "0.03989"),
}
_SECOND = {
    "Intercept": ("3.516764", "0.070320"),
    "scale_Intercept": ("1.461011", "0.106745"),
    "scale_educate": ("0.109081", "0.009185"),
}
_THIRD = {
    "Intercept": ("-0.446047", "0.300583"),
    "educate": ("0.371011", "0.017493"),
    "age": ("-0.003184", "0.003373"),
    "scale_Intercept": ("2.525576", "0.039919"),
}
_FOURTH = {
    "Intercept": ("1.0033", ""),
    "scale_Intercept": ("0.9810", ""),
    "scale_educate": ("0.7662", ""),
    "scale_age": ("0.1531", ""),
}
MAXLIK = {
    1: MaxLik("mean", "educate", "-4691.256", _FIRST),
    2: MaxLik("sigma", "educate", "-4861.964", _SECOND),
    3: MaxLik("mean", "educate + age", "-4690.815", _THIRD),
    4: MaxLik("sigma", "educate + age", "-7542.444", _FOURTH),
}

LM = {
    1: Lm(
        {
            "Intercept": ("-0.65207", "0.21016", "-3.103", "0.00194"),
            "educate": ("0.37613", "0.01677", "22.422"),
        },
        ("2.527", "1998", "0.201", "0.2006", "502.8"),
        ("-6.2028", "-1.7363", "-0.4273", "1.3150", "11.0632"),
    ),
    3: Lm(
        {
            "Intercept": ("-0.446084", "0.303955", "-1.468", "0.142"),
            "educate": ("0.371013", "0.017641", "21.031"),
            "age": ("-0.003183", "0.003394", "-0.938", "0.348"),
        },
        ("2.527", "1997", "0.2014", "0.2006", "251.8"),
        ("-6.2128", "-1.7471", "-0.4217", "1.3042", "11.1256"),
    ),
}

# The maximum that fit 4 missed, as R's crch finds it.
TRUE_FOURTH = {
    "logLik": "-4843.150",
    "Intercept": "3.55501",
    "scale_Intercept": "0.36211",
    "scale_educate": "0.13335",
    "scale_age": "0.01751",
}
