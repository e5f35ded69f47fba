# The R peers of families.py. Usage: see peers.R.
source(file.path(dirname(sub("--file=", "", grep("^--file=", commandArgs(), value = TRUE))), "peers.R"))

with_survreg <- function(response, dist) function() {
  fit <- survival::survreg(left(response), data = d, dist = dist); vcov(fit); logLik(fit)
}

# A name that ends in * fits a constant scale, which is an easier model.
peers <- switch(case,
  normal = list(gamlss = with_gamlss("NO"), glmmTMB = with_tmb(quote(gaussian())), mgcv = with_mgcv(quote(mgcv::gaulss(b = 0)))),
  logistic = list(gamlss = with_gamlss("LO")),
  t = list(gamlss = with_gamlss("TF"), glmmTMB = with_tmb(quote(glmmTMB::t_family()))),
  lognormal = list(gamlss = with_gamlss("LOGNO")),
  loglogistic = list(gamlss = with_gamlss("LO", left("log(y)"))),
  weibull = list(gamlss = with_gamlss("WEI")),
  gamma = list(gamlss = with_gamlss("GA"), glmmTMB = with_tmb(quote(Gamma("log"))), mgcv = with_mgcv(quote(mgcv::gammals()))),
  negbin = list(gamlss = with_gamlss("NBI"), glmmTMB = with_tmb(quote(glmmTMB::nbinom2()))),
  beta = list(gamlss = with_gamlss("BE"), glmmTMB = with_tmb(quote(glmmTMB::beta_family())), betareg = function() {
    fit <- betareg::betareg(two_parts, data = d); vcov(fit); logLik(fit)
  }),
  probit = list("glm*" = with_glm(binomial("probit"))),
  logit = list("glm*" = with_glm(binomial())),
  exponential = list(glm = with_glm(Gamma("log")), survival = with_survreg("survival::Surv(y)", "exponential")),
  poisson = list(glm = with_glm(poisson())),
  geometric = list(gamlss = with_gamlss("GEOM", left("I(y - 1)"))),
  tobit = list("survival*" = with_survreg("survival::Surv(y, y > 0, type = 'left')", "gaussian")),
  survival = list("survival*" = with_survreg("survival::Surv(y, event)", "weibull"))
)
time_peers(peers)
