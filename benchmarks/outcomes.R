# The R peers of outcomes.py. Usage: see peers.R.
source(file.path(dirname(sub("--file=", "", grep("^--file=", commandArgs(), value = TRUE))), "peers.R"))
successes <- left("cbind(y, n - y)")

quasi_loglik <- function(mean) function() {
  sum(d$y * log(mean) + if (case == "quasi_poisson") -mean else (1 - d$y) * log1p(-mean))
}
with_sandwich <- function(family) function() {
  fit <- glm(f, family = family, data = d); sandwich::sandwich(fit); quasi_loglik(fitted(fit))
}
with_fixest <- function(family) function() {
  fit <- fixest::feglm(f, data = d, family = family, vcov = "hetero"); vcov(fit); quasi_loglik(fitted(fit))
}
with_pscl <- function(model, dist) function() finish(eval(model)(two_parts, data = d, dist = dist))
with_zeros <- function(family) with_tmb(family, scale = ~1, zero = s)
with_clm <- function(link) function() {
  finish(ordinal::clm(left("factor(y)"), scale = s, data = d, link = link))
}
with_fevd <- function(...) function() {
  fit <- extRemes::fevd(d$y, data = d, use.phi = TRUE, ...)
  extRemes::parcov.fevd(fit); -fit$results$value
}

two_glms <- function() {
  zeros <- glm(update(s, I(y == 0) ~ .), family = binomial(), data = d)
  amounts <- glm(f, family = Gamma("log"), data = d[d$y > 0, ])
  vcov(zeros); vcov(amounts)
  # glm does not estimate the shape by maximum likelihood.
  at_shape <- function(k) sum(dgamma(amounts$y, k, k / fitted(amounts), log = TRUE))
  function() logLik(zeros) + optimize(at_shape, c(0.1, 100), maximum = TRUE)$objective
}

# BFGS from the two-step estimates, with an analytic gradient and differences of it for the Hessian.
heckman_by_optim <- function() {
  seen <- d$seen == 1; y <- d$y[seen]
  X <- model.matrix(f, d[seen, ]); Z <- model.matrix(s, d)
  Z1 <- Z[seen, ]; Z0 <- Z[!seen, ]
  b <- seq_len(ncol(X)); g <- ncol(X) + seq_len(ncol(Z)); last <- max(g) + 1:2
  mills <- function(x) exp(dnorm(x, log = TRUE) - pnorm(x, log.p = TRUE))
  parts <- function(p) {
    z <- drop(y - X %*% p[b]) * exp(-p[last[1]]); index <- drop(Z1 %*% p[g]); angle <- p[last[2]]
    list(z = z, index = index, angle = angle, given = index * cosh(angle) + z * sinh(angle), unseen = -drop(Z0 %*% p[g]))
  }
  value <- function(p) with(parts(p), {
    sum(dnorm(z, log = TRUE) - p[last[1]] + pnorm(given, log.p = TRUE)) + sum(pnorm(unseen, log.p = TRUE))
  })
  gradient <- function(p) with(parts(p), {
    m <- mills(given); pull <- z - m * sinh(angle)
    c(crossprod(X, pull) * exp(-p[last[1]]), crossprod(Z1, m) * cosh(angle) - crossprod(Z0, mills(unseen)),
      sum(pull * z - 1), sum(m * (index * sinh(angle) + z * cosh(angle))))
  })
  probit <- glm.fit(Z, d$seen, family = binomial("probit"))$coefficients
  second <- lm.fit(cbind(X, mills(drop(Z1 %*% probit))), y); sigma <- sd(second$residuals)
  rho <- max(-0.9, min(0.9, second$coefficients[ncol(X) + 1] / sigma))
  fit <- optim(c(second$coefficients[b], probit, log(sigma), atanh(rho)), value, gradient, method = "BFGS",
               hessian = TRUE, control = list(fnscale = -nrow(d), reltol = 1e-10, maxit = 500))
  solve(-fit$hessian); fit$value
}

time_peers(switch(case,
  binomial_logit = list(glm = with_glm(binomial(), successes)),
  binomial_cloglog = list(glm = with_glm(binomial("cloglog"), successes)),
  quasi_poisson = list("glm+sandwich" = with_sandwich(quasipoisson()), fixest = function() {
    fit <- fixest::fepois(f, data = d, vcov = "hetero"); vcov(fit); quasi_loglik(fitted(fit))
  }),
  quasi_binomial = list("glm+sandwich" = with_sandwich(quasibinomial()), fixest = with_fixest(quasibinomial())),
  betabinomial = list(glmmTMB = with_tmb(quote(glmmTMB::betabinomial()), successes), gamlss = with_gamlss("BB", successes)),
  zero_poisson = list(pscl = with_pscl(quote(pscl::zeroinfl), "poisson"), glmmTMB = with_zeros(quote(poisson()))),
  zero_negbin = list(pscl = with_pscl(quote(pscl::zeroinfl), "negbin"), glmmTMB = with_zeros(quote(glmmTMB::nbinom2()))),
  hurdle_negbin = list(pscl = with_pscl(quote(pscl::hurdle), "negbin"), glmmTMB = with_zeros(quote(glmmTMB::truncated_nbinom2()))),
  two_part_gamma = list("glm+glm" = two_glms, glmmTMB = with_zeros(quote(glmmTMB::ziGamma("log")))),
  ordered_probit = list(ordinal = with_clm("probit")),
  ordered_logit = list(ordinal = with_clm("logit")),
  heckman = list(optim = heckman_by_optim, sampleSelection = function() {
    finish(sampleSelection::selection(update(s, seen ~ .), f, data = d))
  }),
  inverse_gaussian = list(gamlss = with_gamlss("IG")),
  shash = list(gamlss = with_gamlss("SHASHo"), mgcv = with_mgcv(quote(mgcv::shash(b = 0, phiPen = 0)), 2)),
  bccg = list(gamlss = with_gamlss("BCCGo")),
  bct = list(gamlss = with_gamlss("BCTo")),
  tweedie = list(glmmTMB = with_tmb(quote(glmmTMB::tweedie())), mgcv = function() {
    finish(mgcv::gam(list(f, ~1, s), family = mgcv::twlss(), data = d))
  }),
  gengamma = list(flexsurv = function() {
    finish(flexsurv::flexsurvreg(left("survival::Surv(y)"), anc = list(sigma = s), data = d, dist = "gengamma"))
  }),
  gev = list(extRemes = with_fevd(location.fun = f[-2], scale.fun = s), mgcv = with_mgcv(quote(mgcv::gevlss()), 1)),
  gpd = list(extRemes = with_fevd(threshold = 0, scale.fun = f[-2], shape.fun = s, type = "GP"))
))
