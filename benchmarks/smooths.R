# The peers of smooths.py. Usage: Rscript smooths.R speed|accuracy DATA.csv
suppressMessages(library(mgcv))
d <- read.csv(commandArgs(TRUE)[2])
if (commandArgs(TRUE)[1] == "accuracy") {
  for (own in split(d, d$sample)) {
    fit <- tryCatch(fitted(gam(list(y ~ s(x), ~ s(x)), gaulss(), own)), error = function(e) matrix(NA, 1, 2))
    errors <- c(mean((fit[, 1] - own$mean)^2), mean((log(fit[, 2]) + own$log_sd)^2))
    cat("result", sub("NA", "nan", format(sqrt(errors))), "\n")
  }
  quit()
}
suppressMessages(library(gamlss))
smooths <- function(left, i) as.formula(paste(left, "~", paste0("s(x", i, ", k = 10, bs = 'cr')", collapse = " + ")))
fits <- list(
  "mean bam" = function() bam(smooths("y", 0:3), data = d, discrete = TRUE),
  "scale gam" = function() gam(list(smooths("v", 0:3), smooths("", 0:1)), gaulss(), d, optimizer = "efs")
)
if (nrow(d) < 1e4) fits[["mean gam"]] <- function() gam(smooths("y", 0:3), data = d, method = "REML")
if (nrow(d) < 5e5) fits[["centiles gamlss"]] <- function() {
  gamlss(size ~ pb(x0), ~ pb(x0), ~ pb(x0), ~ pb(x0), family = BCTo, data = d, trace = FALSE)
}
for (case in names(fits)) {
  times <- c()
  while (sum(times) < 2 && length(times) < 15) {
    start <- Sys.time()
    if (inherits(try(suppressWarnings(fits[[case]]()), silent = TRUE), "try-error")) break
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  if (length(times)) cat("result", case, median(times), "\n")
}
