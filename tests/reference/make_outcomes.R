# Writes outcomes.json: turnout fits by R, each with the same model in mlereg's terms.
# Run from this folder. The derived columns are those of tests/test_outcomes.py.
library(glmmTMB); library(ordinal); library(pscl)
d <- read.csv("../../data/turnout.csv")
d$college <- round(pmax(d$educate - 12, 0))
d$band <- findInterval(d$income, c(1.5, 3, 6))
d$n <- d$age %/% 4
d$k <- pmin(floor(d$income), d$n)
d$spent <- d$income * d$vote

entry <- function(source, formula, options, params, bse, llf = NULL)
  list(source = source, formula = formula, options = options, params = unname(params),
       bse = unname(bse), llf = if (!is.null(llf)) as.numeric(llf) else NA)
errors <- function(v) sqrt(diag(v))
tight <- glm.control(epsilon = 1e-13, maxit = 200)
found <- list()

for (link in c("logit", "probit", "cloglog", "cauchit")) {
  fit <- glm(cbind(k, n - k) ~ educate, binomial(link), d, control = tight)
  found[[link]] <- entry("glm", "k ~ educate", list(family = "binomial", link = link, trials = "n"),
                         coef(fit), errors(vcov(fit)), logLik(fit))
  found[[link]]$cov_type <- "expected"
}
fit <- glm(income ~ educate + age, quasipoisson, d, control = tight)
found$quasi_poisson <- entry("glm, sandwich", "income ~ educate + age", list(family = "poisson", quasi = TRUE),
                             coef(fit), errors(sandwich::sandwich(fit)))
fit <- glm(I(k / n) ~ educate, quasibinomial, d, control = tight)
found$quasi_binomial <- entry("glm, sandwich", "I(k / n) ~ educate", list(family = "binomial", quasi = TRUE),
                              coef(fit), errors(sandwich::sandwich(fit)))

# glmmTMB lists the location, the zeros and then the dispersion.
fit <- glmmTMB(cbind(k, n - k) ~ educate, d, betabinomial(), dispformula = ~ educate)
found$betabinomial <- entry("glmmTMB", "k ~ educate", list(family = "betabinomial", trials = "n", scale = "~ educate"),
                            fit$fit$par, errors(fit$sdr$cov.fixed), logLik(fit))
fit <- glmmTMB(spent ~ educate, d, ziGamma("log"), ziformula = ~ age)
order <- c(1, 2, 5, 3, 4); factor <- c(1, 1, -0.5, 1, 1)
found$two_part <- entry("glmmTMB", "spent ~ educate", list(family = "gamma", hurdle = "~ age"),
                        fit$fit$par[order] * factor, errors(fit$sdr$cov.fixed)[order] * abs(factor), logLik(fit))

fit <- zeroinfl(college ~ income | income, d, reltol = 1e-15)
found$inflated <- entry("pscl", "college ~ income", list(family = "poisson", zero = "~ income"),
                        coef(fit), errors(vcov(fit)), logLik(fit))
fit <- hurdle(college ~ income | income, d, reltol = 1e-15)
found$hurdle <- entry("pscl", "college ~ income", list(family = "poisson", hurdle = "~ income"),
                      coef(fit) * c(1, 1, -1, -1), errors(vcov(fit)), logLik(fit))

for (link in c("probit", "logit")) {
  fit <- clm(factor(band) ~ educate + age, scale = ~ educate, data = d, link = link)
  order <- c(4, 5, 6, 1, 2, 3)
  family <- paste0("ordered_", link)
  found[[family]] <- entry("ordinal", "band ~ educate + age", list(family = family, scale = "~ educate"),
                           coef(fit)[order], errors(vcov(fit))[order], logLik(fit))
}

packages <- c("glmmTMB", "ordinal", "pscl", "sandwich")
versions <- c(R = as.character(getRversion()), sapply(packages, function(p) as.character(packageVersion(p))))
jsonlite::write_json(list(versions = as.list(versions), fits = found), "outcomes.json",
                     auto_unbox = TRUE, digits = 12, pretty = TRUE, na = "null")
