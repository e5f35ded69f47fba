# The peers of mixed.py. Usage: Rscript mixed.R DATA.csv
suppressMessages({library(lme4); library(glmmTMB)})
d <- read.csv(commandArgs(TRUE)[1])
f <- function(y, random) as.formula(paste(y, "~ x0 + x1 + x2 + x3 + x4 +", random))
fits <- list(
  "slopes lmer" = function() lmer(f("y", "(1 + x0 || g)"), d, REML = FALSE),
  "correlated lmer" = function() lmer(f("y", "(1 + x0 | g)"), d, REML = FALSE),
  "crossed lmer" = function() lmer(f("z", "(1 | a) + (1 | b)"), d, REML = FALSE),
  "scale glmmTMB" = function() glmmTMB(f("y", "(1 + x0 | g)"), d, dispformula = ~ x1 + x2)
)
# On many rows these take minutes, and gpboost is far faster.
if (nrow(d) < 1e4) fits <- c(fits,
  "logit glmer" = function() glmer(f("yes", "(1 | g)"), d, binomial),
  "logit-default glmer" = function() glmer(f("yes", "(1 | g)"), d, binomial, nAGQ = 5),
  "negbin glmmTMB" = function() glmmTMB(f("count", "(1 | g)"), d, nbinom2)
)
for (case in names(fits)) {
  times <- c()
  while (sum(times) < 2 && length(times) < 15) {
    start <- Sys.time()
    fit <- suppressWarnings(suppressMessages(fits[[case]]()))
    vcov(fit)
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  cat("result", case, median(times), format(as.numeric(logLik(fit)), digits = 15), "\n")
}
