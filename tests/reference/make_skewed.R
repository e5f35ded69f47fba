# Writes skewed.json beside this script. From the project's root: Rscript tests/reference/make_skewed.R
used <- c("extRemes", "flexsurv", "gamlss", "glmmTMB", "jsonlite")
suppressMessages(for (name in used) library(name, character.only = TRUE))
d <- read.csv("data/turnout.csv")
positive <- d[d$income > 0, ]
cases <- list()

# Coefficients are in mlereg's order. `options` states the same model in mlereg's terms.
add <- function(family, source, formula, options, params, llf) {
  cases[[family]] <<- list(
    source = source, formula = formula, options = options,
    params = as.numeric(params), llf = as.numeric(llf)
  )
}
above_zero <- list(scale = "educate", subset = "income > 0")

tight <- list(reltol = 1e-14, maxit = 300)

# gamlss's own cycles creep along the ridge between the parameters, so optim maximises its density.
twins <- c(inverse_gaussian = "IG", shash = "SHASHo", bccg = "BCCGo", bct = "BCTo")
for (family in names(twins)) {
  twin <- get(twins[[family]])()
  loss <- function(b) {
    linear <- c(list(b[1] + b[2] * positive$educate, b[3] + b[4] * positive$educate), as.list(b[-(1:4)]))
    values <- Map(function(name, eta) twin[[paste0(name, ".linkinv")]](eta), names(twin$parameters), linear)
    -sum(do.call(paste0("d", twins[[family]]), c(list(positive$income), values, log = TRUE)))
  }
  start <- head(c(0, 0.1, 0, 0, 0.5, if (family == "bct") 5 else 0), twin$nopar + 2)
  units <- head(c(0.01, 0.001, 0.01, 0.001, 0.01, if (family == "bct") 1 else 0.01), length(start))
  end <- optim(start, loss, method = "BFGS", control = c(tight, list(parscale = units)))
  add(family, paste("gamlss", twins[[family]]), "income ~ educate", above_zero, end$par, -end$value)
}

m <- flexsurvreg(Surv(income, vote) ~ educate, anc = list(sigma = ~educate), data = positive,
                 dist = "gengamma", control = c(tight, list(ndeps = rep(1e-6, 5))))
add("gengamma", "flexsurv", "Surv(income, vote) ~ educate", above_zero, coef(m)[c(1, 4, 2, 5, 3)], m$loglik)

m <- fevd(income, positive, location.fun = ~educate, scale.fun = ~educate, use.phi = TRUE,
          optim.args = list(method = "BFGS", control = c(tight, list(ndeps = rep(1e-6, 5)))))
add("gev", "extRemes", "income ~ educate", above_zero, m$results$par, -m$results$value)

m <- fevd(income, d, threshold = 2, type = "GP", scale.fun = ~educate, use.phi = TRUE,
          optim.args = list(method = "BFGS", control = c(tight, list(ndeps = rep(1e-6, 3)))))
add("gpd", "extRemes", "I(income - 2) ~ educate", list(subset = "income > 2"),
    m$results$par, -m$results$value)

m <- glmmTMB(pmax(income - 2, 0) ~ educate, dispformula = ~educate, family = tweedie(), data = d)
add("tweedie", "glmmTMB", "np.maximum(income - 2, 0) ~ educate", list(scale = "educate"),
    m$fit$par, logLik(m))

versions <- c(R = as.character(getRversion()), sapply(used, function(name) as.character(packageVersion(name))))
lines <- sapply(names(cases), function(name) {
  paste0('"', name, '":', toJSON(cases[[name]], auto_unbox = TRUE, digits = 10))
})
writeLines(c(
  paste0('{"versions":', toJSON(as.list(versions), auto_unbox = TRUE), ',"cases":{'),
  paste(lines, collapse = ",\n"), "}}"
), "tests/reference/skewed.json")
