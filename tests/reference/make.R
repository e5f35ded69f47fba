# Writes r.json beside this script. From the project's root: Rscript tests/reference/make.R
# Needs the R packages bbmle, nlme, sandwich and survival.
suppressMessages({library(bbmle); library(nlme); library(sandwich); library(survival)})
d <- read.csv("data/turnout.csv")
numbers <- function(x) paste0("[", paste(sprintf("%.12g", x), collapse = ", "), "]")
out <- list()

minus <- function(b0, b1, g0, g1) -sum(dnorm(d$income[1:150], b0 + b1 * d$educate[1:150],
                                             exp(g0 + g1 * d$educate[1:150]), log = TRUE))
scales <- c(b0 = 0.5, b1 = 0.05, g0 = 0.2, g1 = 0.02)
tight <- list(reltol = 1e-14, maxit = 1000, parscale = scales)
fit <- mle2(minus, list(b0 = 0, b1 = 0.3, g0 = 0.1, g1 = 0.05), control = tight)
out$bbmle_profile <- t(confint(profile(fit, del = 0.1, maxsteps = 200)))

fit <- gls(income ~ educate + age, d, weights = varExp(form = ~educate),
           control = glsControl(tolerance = 1e-12, msTol = 1e-14))
out$gls_params <- c(coef(fit), log(fit$sigma), coef(fit$modelStruct$varStruct))
out$gls_bse <- sqrt(diag(vcov(fit)))
out$gls_llf_aic_bic <- c(logLik(fit), AIC(fit), BIC(fit))

positive <- subset(d, income > 0)
for (name in c("weibull", "lognormal", "loglogistic", "exponential")) {
  fit <- survreg(Surv(income, vote) ~ educate + age, positive, dist = name,
                 control = survreg.control(rel.tolerance = 1e-13))
  out[[paste0(name, "_params")]] <- c(coef(fit), if (name != "exponential") log(fit$scale))
  out[[paste0(name, "_bse")]] <- sqrt(diag(vcov(fit)))
  out[[paste0(name, "_llf")]] <- fit$loglik[2]
}

fit <- glm(vote ~ educate + income, binomial, d, control = list(epsilon = 1e-14))
out$logit_two_way <- sqrt(diag(vcovCL(fit, cluster = ~ age + educate, type = "HC1")))
out$logit_newey_west <- sqrt(diag(NeweyWest(fit, lag = 4, prewhite = FALSE)))

used <- c("bbmle", "nlme", "sandwich", "survival")
versions <- paste(c(R.version.string, paste(used, sapply(used, function(p) format(packageVersion(p))))),
                  collapse = ", ")
lines <- c(sprintf('  "versions": "%s"', versions), sprintf('  "%s": %s', names(out), sapply(out, numbers)))
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "tests/reference/r.json")
