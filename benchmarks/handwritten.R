# Times maxLik on a normal likelihood. Usage: handwritten.R CSV P LINK START
# The file holds y, then P location columns, then the scale's columns.
if (!suppressMessages(require(maxLik, quietly = TRUE))) quit()
a <- commandArgs(TRUE)
d <- as.matrix(read.csv(a[1])); p <- as.integer(a[2])
y <- d[, 1]; x <- d[, 1 + 1:p, drop = FALSE]; z <- d[, -(1:(p + 1)), drop = FALSE]
calls <- 0
loglik <- function(b) {
  calls <<- calls + 1
  sigma <- z %*% b[-(1:p)]
  if (a[3] == "log") sigma <- exp(sigma)
  -log(sigma) - 0.5 * ((y - x %*% b[1:p]) / sigma)^2 - 0.5 * log(2 * pi)
}
start <- Sys.time()
fit <- suppressWarnings(maxLik(loglik, start = rep(as.numeric(a[4]), ncol(d) - 1)))
se <- suppressWarnings(stdEr(fit))
cat("result", as.numeric(Sys.time() - start, units = "secs"), calls, format(logLik(fit), digits = 12), "\n")
