# Averaged effects on turnout by marginaleffects. In this folder: Rscript make_margins.R
suppressMessages({library(marginaleffects); library(jsonlite)})
d <- read.csv("../../data/turnout.csv", stringsAsFactors = TRUE)
fit <- glm(vote ~ race * educate + age + I(age^2), binomial, d, control = list(epsilon = 1e-14))
pair <- function(x) list(estimate = x$estimate, se = x$std.error)
found <- list(
  at = pair(avg_predictions(fit, variables = list(educate = c(8, 16)), type = "response")),
  by = pair(avg_predictions(fit, by = "race", type = "response")),
  slopes_by = pair(avg_slopes(fit, variables = "age", by = "race")),
  eyex = pair(avg_slopes(fit, variables = "age", slope = "eyex")),
  log_ratio = pair(avg_comparisons(fit, variables = list(educate = c(12, 16)), comparison = "lnratioavg", by = "race"))
)
versions <- list(R = R.version.string, marginaleffects = as.character(packageVersion("marginaleffects")))
write_json(list(versions = versions, found = found), "margins.json", digits = 10, pretty = TRUE)
