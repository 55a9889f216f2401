# Records the answers of R's glm. From this folder: Rscript glm.R
suppressMessages({library(lavaan); library(jsonlite)})

d <- transform(HolzingerSwineford1939, high = as.numeric(x4 > 3), count = floor(x6),
               band = c("a", "b", "c")[agemo %% 3 + 1], exposure = log(ageyr))

record <- function(model, formula, family) {
  fit <- glm(formula, family, d, control = glm.control(epsilon = 1e-14))
  table <- coef(summary(fit))
  x <- model.matrix(fit)
  bread <- summary(fit)$cov.unscaled
  scores <- x * residuals(fit, "working") * weights(fit, "working")
  list(model = model, family = family$family, link = family$link,
       est = I(table[, 1]), se = I(table[, 2]), pvalue = I(table[, 4]),
       robust = I(sqrt(diag(bread %*% crossprod(scores) %*% bread))),
       predicted = predict(fit, d[c(1, 2, 200), ], type = "response"),
       measures = list(logl = c(logLik(fit)), aic = AIC(fit), bic = BIC(fit), ntotal = nobs(fit),
                       deviance = deviance(fit), null_deviance = fit$null.deviance,
                       df_residual = df.residual(fit)))
}

write_json(list(
  record("x4 ~ x1 + school + grade", x4 ~ x1 + school + grade, gaussian()),
  record("x4 ~ 0*1 + x1 + 0.5*x5", x4 ~ 0 + x1 + offset(0.5 * x5), gaussian()),
  record("x4 ~ 1", x4 ~ 1, gaussian()),
  record("high ~ x1 + band + x1:band", high ~ x1 * band, binomial()),
  record("high ~ x1 + 0.5*x5", high ~ x1 + offset(0.5 * x5), binomial()),
  record("high ~ b*x1 + b*x2 + x5", high ~ I(x1 + x2) + x5, binomial()),
  record("high ~ x1 + x5 + x1:x5", high ~ x1 * x5, binomial("probit")),
  record("school ~ x3 + x7", school ~ x3 + x7, binomial()),
  record("count ~ band + school + band:school", count ~ band * school, poisson()),
  record("count ~ x5 + 1*exposure", count ~ x5 + offset(exposure), poisson())
), "glm.json", digits = I(10), auto_unbox = TRUE)
