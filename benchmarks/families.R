# Times each installed R peer on one data set. Usage: families.R CSV CASE FORMULA SCALE
# Every fit includes its standard errors, and is stopped after 15 s. Prints "result PACKAGE SECONDS LOGLIK".
a <- commandArgs(TRUE)
d <- read.csv(a[1]); case <- a[2]
f <- as.formula(a[3]); s <- as.formula(a[4])
left <- function(response) update(f, as.formula(paste(response, "~ .")))
quiet <- function(x) suppressWarnings(suppressMessages(x))

with_gamlss <- function(family, formula = f) function() {
  fit <- gamlss::gamlss(formula, sigma.formula = s, family = family, data = d, trace = FALSE)
  capture.output(summary(fit, type = "qr")); logLik(fit)
}
with_tmb <- function(family) function() {
  fit <- glmmTMB::glmmTMB(f, dispformula = s, family = eval(family), data = d); vcov(fit); logLik(fit)
}
with_mgcv <- function(family) function() {
  fit <- mgcv::gam(list(f, s), family = eval(family), data = d); vcov(fit); logLik(fit)
}
with_glm <- function(family, formula = f) function() {
  fit <- glm(formula, family = family, data = d); vcov(fit); logLik(fit)
}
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
    fit <- betareg::betareg(as.formula(paste(a[3], "|", sub("~", "", a[4]))), data = d); vcov(fit); logLik(fit)
  }),
  probit = list("glm*" = with_glm(binomial("probit"))),
  logit = list("glm*" = with_glm(binomial())),
  exponential = list(glm = with_glm(Gamma("log")), survival = with_survreg("survival::Surv(y)", "exponential")),
  poisson = list(glm = with_glm(poisson())),
  geometric = list(gamlss = with_gamlss("GEOM", left("I(y - 1)"))),
  tobit = list("survival*" = with_survreg("survival::Surv(y, y > 0, type = 'left')", "gaussian")),
  survival = list("survival*" = with_survreg("survival::Surv(y, event)", "weibull"))
)
for (name in names(peers)) {
  package <- sub("*", "", name, fixed = TRUE)
  if (package != "glm" && !quiet(require(package, character.only = TRUE, quietly = TRUE))) next
  times <- c()
  try(silent = TRUE, {
    setTimeLimit(elapsed = 15, transient = TRUE)
    while (length(times) < 9 && sum(times) < 1) {
      start <- Sys.time(); loglik <- quiet(peers[[name]]())
      times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
    }
    cat("result", name, median(times), format(as.numeric(loglik), digits = 12), "\n")
  })
  setTimeLimit()
}
