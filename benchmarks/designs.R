# The peer of designs.py. Usage: Rscript designs.R DATA.csv
suppressMessages(library(survey))
d <- read.csv(commandArgs(TRUE)[1])
time <- system.time({
  design <- svydesign(~unit, strata = ~stratum, weights = ~w, data = d)
  errors <- SE(svyglm(y ~ x0 + x1 + x2 + x3 + x4, design))
})
cat("result", time[["elapsed"]], format(errors[["x0"]], digits = 12), "\n")
