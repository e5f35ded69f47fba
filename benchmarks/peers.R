# What families.R and outcomes.R share. They time each installed R peer on one data set.
# Usage: SCRIPT CSV CASE FORMULA SECOND_FORMULA SECONDS [PEER ...]
# Every fit includes its standard errors. Prints "result PEER SECONDS LOGLIK", with Inf if stopped.
a <- commandArgs(TRUE)
d <- read.csv(a[1]); case <- a[2]
f <- as.formula(a[3]); s <- as.formula(a[4])
two_parts <- as.formula(paste(a[3], "|", sub("~", "", a[4])))
limit <- as.numeric(a[5]); chosen <- a[-(1:5)]
left <- function(response) update(f, as.formula(paste(response, "~ .")))
quiet <- function(x) suppressWarnings(suppressMessages(x))

# A peer returns its log-likelihood, or a function for it if finding that is no part of the fit.
finish <- function(fit) { vcov(fit); logLik(fit) }
with_gamlss <- function(family, formula = f) function() {
  fit <- gamlss::gamlss(formula, sigma.formula = s, family = family, data = d, trace = FALSE, n.cyc = 200)
  capture.output(summary(fit, type = "qr")); logLik(fit)
}
with_tmb <- function(family, formula = f, scale = s, zero = ~0) function() {
  finish(glmmTMB::glmmTMB(formula, dispformula = scale, ziformula = zero, family = eval(family), data = d))
}
with_mgcv <- function(family, constants = 0) function() {
  finish(mgcv::gam(c(list(f, s), rep(list(~1), constants)), family = eval(family), data = d))
}
with_glm <- function(family, formula = f) function() finish(glm(formula, family = family, data = d))

median_time <- function(peer) {
  times <- c()
  while (length(times) < 10 && sum(times) < if (length(times) < 2) 2 else 1) {
    start <- Sys.time(); loglik <- quiet(peer())
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  # The first run also loads and compiles code.
  c(median(if (length(times) > 1) times[-1] else times), if (is.function(loglik)) loglik() else loglik)
}

# A peer is named after its packages, joined by +.
time_peers <- function(peers) {
  for (name in if (length(chosen)) chosen else names(peers)) {
    packages <- setdiff(strsplit(sub("*", "", name, fixed = TRUE), "+", fixed = TRUE)[[1]], c("glm", "optim"))
    if (!all(vapply(packages, function(p) quiet(require(p, character.only = TRUE, quietly = TRUE)), NA))) next
    # A process of its own can be stopped inside compiled code too, where setTimeLimit cannot.
    job <- parallel::mcparallel(median_time(peers[[name]]), silent = TRUE)
    found <- parallel::mccollect(job, wait = FALSE, timeout = limit)
    if (is.null(found)) {
      tools::pskill(job$pid, tools::SIGKILL); quiet(parallel::mccollect(job))
      found <- list(c(Inf, NaN))
    }
    if (is.numeric(found[[1]])) cat("result", name, sprintf("%.12g", found[[1]]), "\n")
    else cat("result", name, "NaN NaN\n")
  }
}
