# Fits the cases that convergence.py wrote, and writes lavaan's discrepancy for each.
# Usage: Rscript convergence.R cases.json answers.json
suppressPackageStartupMessages(library(lavaan))
paths <- commandArgs(trailingOnly = TRUE)

answer <- function(case) {
  cov <- do.call(rbind, lapply(case$cov, unlist))
  dimnames(cov) <- rep(list(paste0("x", seq_len(nrow(cov)))), 2)
  fit <- try(suppressWarnings(sem(
    case$model, sample.cov = cov, sample.nobs = case$nobs, sample.cov.rescale = FALSE,
    bad.marker.crit = 0, se = "none", test = "none", baseline = FALSE
  )), silent = TRUE)
  if (inherits(fit, "try-error") || !lavInspect(fit, "converged")) {
    return(list(converged = FALSE))
  }
  list(
    converged = TRUE,
    discrepancy = 2 * lavInspect(fit, "optim")$fx,
    admissible = suppressWarnings(lavInspect(fit, "post.check")),
    largest = max(abs(coef(fit)))
  )
}

answers <- lapply(jsonlite::read_json(paths[1]), answer)
jsonlite::write_json(answers, paths[2], auto_unbox = TRUE, digits = NA)
