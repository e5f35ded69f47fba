# The peer of panels.py, on all cores. Usage: Rscript panels.R DATA.csv
library(fixest)
setFixest_nthreads(0)
setFixest_notes(FALSE)
d <- read.csv(commandArgs(TRUE)[1], colClasses = c(unit = "integer", year = "integer", count = "integer"))
fits <- list(
  normal = function() feols(y ~ x0 + x1 + x2 + x3 + x4 | unit + year, d, cluster = ~unit),
  poisson = function() fepois(count ~ x0 + x1 + x2 + x3 + x4 | unit + year, d, cluster = ~unit)
)
for (case in names(fits)) {
  times <- vapply(seq_len(if (nrow(d) < 5e5) 15 else 5), function(i) {
    start <- Sys.time()
    fit <<- fits[[case]]()
    se(fit)
    as.numeric(Sys.time() - start, units = "secs")
  }, 0)
  cat("result", case, median(times), format(c(coef(fit)[["x0"]], se(fit)[["x0"]]), digits = 15), "\n")
}
