# Turnout fits by mgcv. In this folder: Rscript make_smooths.R
suppressMessages({library(mgcv); library(jsonlite)})
d <- read.csv("../../data/turnout.csv", stringsAsFactors = TRUE)
rows <- c(1, 50, 400, 900, 1500)
entry <- function(formula, options, fit) {
  location <- function(x) unname(as.matrix(x)[, 1])
  at <- predict(fit, d[rows, ], se.fit = TRUE)
  list(formula = formula, options = options, rows = rows - 1, location = location(at$fit),
       se = location(at$se.fit), edf = sum(fit$edf))
}
reml <- function(...) gam(..., data = d, method = "REML")
plain <- setNames(list(), character())
cycle <- unname(quantile(c(10, unique(d$age), 100), seq(0, 1, length = 8)))
fits <- list(
  two = entry("income ~ race + s(educate, k=8) + s(age, k=12)", plain,
              reml(income ~ race + s(educate, k = 8, bs = "cr") + s(age, k = 12, bs = "cr"))),
  levels = entry("income ~ s(age, k=8, by=race)", plain,
                 reml(income ~ race + s(age, k = 8, bs = "cr", by = race))),
  slope = entry("income ~ s(age, k=8, by=educate)", plain,
                reml(income ~ s(age, k = 8, bs = "cr", by = educate))),
  cycle = entry("income ~ s(age, k=8, period=(10, 100))", plain,
                reml(income ~ s(age, k = 8, bs = "cc"), knots = list(age = cycle))),
  surface = entry("income ~ s(age, educate, k=5)", plain, reml(income ~ te(age, educate, k = 5))),
  logit = entry("vote ~ educate + s(age, k=10)", list(family = "logit"),
                reml(vote ~ educate + s(age, k = 10, bs = "cr"), family = binomial)),
  scale = entry("income ~ s(age, k=10)", list(scale = "s(age, k=10)"),
                reml(list(income ~ s(age, k = 10, bs = "cr"), ~ s(age, k = 10, bs = "cr")),
                     family = gaulss(b = 0))),
  random = entry("income ~ s(age, k=10) + (1 | educate)", plain,
                 {d$level <- factor(d$educate); reml(income ~ s(age, k = 10, bs = "cr") + s(level, bs = "re"))})
)
versions <- list(R = R.version.string, mgcv = as.character(packageVersion("mgcv")))
write_json(list(versions = versions, fits = fits), "smooths.json", auto_unbox = TRUE, digits = 10, pretty = TRUE)
