# Writes peers.json beside this script. From the project's root: Rscript tests/reference/make_peers.R
used <- c("crch", "glmmTMB", "glmx", "jsonlite", "lmls", "nlme", "sandwich", "survival")
suppressMessages(for (name in used) library(name, character.only = TRUE))
d <- read.csv("data/turnout.csv")
cases <- list()

# One fit, under mlereg's names. `arguments` and `fit` state the same model in mlereg's terms.
add <- function(id, source, formula, arguments, terms, params, cov, llf, fit = NULL) {
  terms <- sub("racewhite", "race[T.white]", sub("(Intercept)", "Intercept", terms, fixed = TRUE))
  named <- function(values) as.list(setNames(as.numeric(values), terms))
  case <- list(id = paste0("turnout-", id), source = source, formula = formula, options = arguments)
  case$fit <- fit
  case$params <- named(params)
  if (!is.null(cov)) case$bse <- named(sqrt(diag(cov)))
  case$llf <- as.numeric(llf)
  cases[[length(cases) + 1]] <<- case
}
both <- function(location, scale) c(names(location), paste0("scale_", names(scale)))

# `hessian = TRUE` asks for the observed information, by differences.
# The first fit only counts the coefficients, as optim wants a step for each.
crch_fit <- function(formula, scale, data = d, ...) {
  whole <- as.formula(paste(formula, "|", scale))
  control <- crch.control(reltol = 1e-15, maxit = 10000, hessian = TRUE)
  model <- do.call(crch, list(whole, data, control = control, ...))
  control$ndeps <- rep(1e-4, length(coef(model)))
  do.call(crch, list(whole, data, control = control, ...))
}
add_crch <- function(id, formula, scale, arguments = list(), ...,
                     model = crch_fit(formula, scale, ...), source = "crch",
                     cov = vcov(model), fit = NULL) {
  parts <- model$coefficients
  terms <- c(both(parts$location, parts$scale), if (length(parts$df)) "shape_Intercept")
  arguments <- c(list(scale = paste("~", scale)), arguments)
  add(id, source, formula, arguments, terms, coef(model), cov, logLik(model), fit)
}

add_identity <- function(...) add_crch(..., list(scale_link = "identity"), link.scale = "identity")
add_identity("location", "income ~ educate", "1")
add_identity("scale", "income ~ 1", "educate")
add_identity("location-age", "income ~ educate + age", "1")
add_identity("scale-age", "income ~ 1", "educate + age")
add_identity("both-identity", "income ~ educate + age", "educate + age")

income <- "income ~ educate + age"
add_crch("both-log", income, "educate + age")
add_crch("interaction", "income ~ race * educate + age", "race + educate")
add_crch("t", income, "educate", list(family = "t"), dist = "student")
add_crch("logistic", income, "educate", list(family = "logistic"), dist = "logistic")
add_crch("two-limit-tobit", income, "educate", list(censor = c(1, 8)),
         data = transform(d, income = pmin(pmax(income, 1), 8)), left = 1, right = 8)
add_crch("censored-t", "income ~ educate", "educate", list(family = "t", censor = c(1, NA)),
         data = transform(d, income = pmax(income, 1)), dist = "student", left = 1)
add_crch("truncated", "income ~ educate", "educate",
         list(truncate = c(0.5, NA), subset = "income > 0.5"),
         data = subset(d, income > 0.5), left = 0.5, truncated = TRUE)

add_binary <- function(link, formula, scale) {
  control <- hetglm.control(method = "BFGS", reltol = 1e-15, maxit = 10000, hessian = TRUE)
  whole <- as.formula(paste(formula, "|", scale))
  model <- hetglm(whole, d, family = binomial(link), control = control)
  control$ndeps <- rep(1e-4, length(coef(model)))
  model <- hetglm(whole, d, family = binomial(link), control = control)
  add(paste0("het", link), "glmx::hetglm", formula, list(family = link, scale = paste("~", scale)),
      both(model$coefficients$mean, model$coefficients$scale), coef(model), vcov(model), logLik(model))
}
add_binary("probit", "vote ~ race + educate + age", "educate")
add_binary("logit", "vote ~ income + educate + age", "age")

# glmmTMB models the log of the gamma's shape, which is -2 times the log of its variation.
model <- glmmTMB(income ~ educate + age, subset(d, income > 0), Gamma("log"), dispformula = ~educate)
parts <- fixef(model)
factors <- c(1, 1, 1, -0.5, -0.5)
add("gamma", "glmmTMB", income, list(family = "gamma", scale = "~ educate", subset = "income > 0"),
    both(parts$cond, parts$disp), factors * c(parts$cond, parts$disp),
    vcov(model, full = TRUE) * outer(factors, factors), logLik(model))

model <- survreg(Surv(floor(income), floor(income) + 1, type = "interval2") ~ educate, d,
                 dist = "gaussian", control = survreg.control(rel.tolerance = 1e-13))
add("brackets", "survival::survreg", "Interval(np.floor(income), np.floor(income) + 1) ~ educate",
    list(family = "normal"), c(names(coef(model)), "scale_Intercept"),
    c(coef(model), log(model$scale)), vcov(model), model$loglik[2])

scale <- "educate + race"
model <- crch_fit(income, scale)
add_covariance <- function(type, cov, ...) {
  add_crch(type, income, scale, model = model, source = "crch, sandwich", cov = cov,
           fit = list(cov_type = type, ...))
}
add_covariance("HC0", sandwich(model))
add_covariance("HC1", sandwich(model, adjust = TRUE))
add_covariance("opg", vcovOPG(model))
add_covariance("cluster", vcovCL(model, cluster = d$age, type = "HC1"), cov_kwds = list(groups = "age"))

model <- lmls(income ~ educate + age, ~ educate + race, d, light = FALSE, maxit = 1000, reltol = 1e-14)
add("expected", "lmls", income, list(scale = paste("~", scale)),
    both(coef(model, "location"), coef(model, "scale")), unlist(coef(model)),
    as.matrix(Matrix::bdiag(vcov(model, "location"), vcov(model, "scale"))), logLik(model),
    list(cov_type = "expected"))

add_crch("freq-weights", income, scale, list(freq_weights = "age"),
         data = d[rep(seq_len(nrow(d)), d$age), ], source = "crch on repeated rows")
add_crch("var-weights", income, scale, list(var_weights = "age"),
         model = crch_fit(income, paste(scale, "+ offset(-log(age) / 2)")),
         source = "crch with a scale offset")

model <- gls(income ~ educate + age, d, weights = varExp(form = ~educate),
             control = glsControl(tolerance = 1e-12, msTol = 1e-14))
add("reml", "nlme::gls", income, list(scale = "~ educate"),
    c(names(coef(model)), "scale_Intercept", "scale_educate"),
    c(coef(model), log(model$sigma), coef(model$modelStruct$varStruct)), NULL, logLik(model),
    list(reml = TRUE))

json <- function(x) toJSON(x, auto_unbox = TRUE, digits = I(10), na = "null")
versions <- c(R.version.string, paste(used, sapply(used, function(p) format(packageVersion(p)))))
writeLines(c(sprintf('{"versions": %s, "cases": [', json(paste(versions, collapse = ", "))),
             paste0(" ", sapply(cases, json), collapse = ",\n"), "]}"), "tests/reference/peers.json")
