# Records lavaan's sample statistics of ordinal data. From this folder: Rscript polychoric.R
suppressMessages({library(lavaan); library(jsonlite)})

items <- function(gaps = FALSE) {
  d <- HolzingerSwineford1939
  row <- seq_len(nrow(d))
  code <- function(x, cuts) findInterval(x, cuts, left.open = TRUE)
  d <- transform(d, u1 = code(x1, 4:6), u2 = code(x2, c(5.5, 6.5)), u3 = code(x3, 2),
                 u4 = code(x4, c(2.1, 3.1, 4.1)), u5 = code(x5, c(3.5, 5)),
                 u6 = code(x6, c(1.5, 2.5)), rare = code(x4, 4.9), common = code(x4, 2.1),
                 w = 0.5 + row %% 5)
  if (gaps) for (i in 1:5) d[row %% (i + 5) == 0, c("u1", "x2", "u3", "u4", "x5")[i]] <- NA
  d
}

moments <- function(names, covariates = FALSE, gaps = FALSE, weighted = FALSE) {
  model <- paste("f =~", paste(names, collapse = " + "), if (covariates) "\nf ~ ageyr + sex")
  fit <- cfa(model, items(gaps), ordered = names[!startsWith(names, "x")], do.fit = FALSE,
             missing = if (gaps) "pairwise" else "listwise",
             sampling.weights = if (weighted) "w")
  gamma <- unclass(lavInspect(fit, "gamma"))
  list(names = names, covariates = covariates, gaps = gaps, weighted = weighted,
       statistics = unname(c(lavInspect(fit, "wls.obs"))), gamma = gamma[lower.tri(gamma, TRUE)])
}

mixed <- c("u1", "x2", "u3", "x5")
reference <- list(moments = list(
  mixed = moments(c(mixed, "u4")),
  covariates = moments(mixed, covariates = TRUE),
  pairwise = moments(mixed, gaps = TRUE),
  weighted = moments(mixed, weighted = TRUE),
  pairwise_covariates = moments(mixed, covariates = TRUE, gaps = TRUE),
  weighted_covariates = moments(mixed, covariates = TRUE, weighted = TRUE),
  empty_cell = moments(c("rare", "common", "u1"))
))
write_json(reference, "polychoric.json", digits = I(7), auto_unbox = TRUE)
