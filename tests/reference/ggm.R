# Records the answers of R's glasso and of lavaan. From this folder: Rscript ggm.R
suppressMessages({library(glasso); library(lavaan); library(jsonlite)})

d <- HolzingerSwineford1939[paste0("x", 1:9)]

record <- function(rows, penalty, standardize, penalize_diagonal, zeros = NULL) {
  S <- cov(d[1:rows, ]) * (rows - 1) / rows
  scale <- if (standardize) sqrt(outer(diag(S), diag(S))) else 1
  fit <- suppressWarnings(glasso(S / scale, penalty, zero = zeros, thr = 1e-12,
                                 penalize.diagonal = penalize_diagonal))
  options <- list(penalty = penalty, standardize = standardize, penalize_diagonal = penalize_diagonal)
  if (!is.null(zeros)) options$zeros <- matrix(names(d)[zeros], ncol = 2)
  list(rows = rows, options = options, precision = unname(fit$wi / scale))
}

cycle <- rbind(c(1, 3), c(1, 4), c(2, 4), c(2, 5), c(3, 5))
lasso <- list(record(301, 0.1, TRUE, FALSE), record(301, 0.2, FALSE, FALSE),
              record(301, 0.1, TRUE, TRUE), record(301, 0.2, FALSE, TRUE),
              record(6, 0.05, TRUE, FALSE), record(301, 0, TRUE, FALSE, cycle),
              record(301, 0.05, FALSE, FALSE, cycle))

# A chain of regressions is the same model as the undirected chain.
chain <- sem("x5 ~ x4; x6 ~ x5; x1 ~ x6", d, fixed.x = FALSE)
measures <- as.list(fitMeasures(chain, c("npar", "chisq", "df", "pvalue", "logl", "aic", "bic")))
write_json(list(lasso = lasso, chain = measures), "ggm.json", digits = 10, auto_unbox = TRUE)
