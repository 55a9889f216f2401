# The answers of semTools to the cases of scales_data.py. scales.py runs this.
suppressMessages({library(semTools); library(jsonlite)})
paths <- commandArgs(TRUE)
cases <- fromJSON(file.path(paths[1], "cases.json"))

arguments <- function(case) {
  options <- case$options[setdiff(names(case$options), c("partial", "repeated"))]
  names(options) <- gsub("_", ".", names(options))
  c(list(data = read.csv(file.path(paths[1], paste0(case$data, ".csv")))), options)
}

invariance <- function(case) {
  given <- arguments(case)
  ordinal <- !is.null(given$ordered)
  if (ordinal && is.null(given$parameterization)) given$parameterization <- "theta"
  steps <- c(configural = "", thresholds = "thresholds", metric = "loadings",
             scalar = "intercepts", strict = "residuals")
  steps <- steps[c(TRUE, ordinal, TRUE, TRUE, !identical(given$parameterization, "delta"))]
  fits <- lapply(seq_along(steps), function(k) {
    equal <- if (k > 1) unname(steps[2:k]) else ""
    design <- list(ID.fac = "std.lv", ID.cat = "Wu.Estabrook.2016", meanstructure = TRUE)
    if (!is.null(given$group)) design$group.equal <- equal
    design$group.partial <- case$options$partial
    if (!is.null(case$options$repeated)) {
      design <- c(design, list(longFacNames = list(f = case$options$repeated), long.equal = equal))
    }
    text <- as.character(do.call(measEq.syntax, c(list(case$model), given, design)))
    do.call("cfa", c(list(text), given))
  })
  setNames(lapply(seq_along(fits), function(k) {
    all <- fitMeasures(fits[[k]])
    wanted <- c("chisq", "df", "cfi", "rmsea")
    found <- setNames(all[paste0(wanted, if ("chisq.scaled" %in% names(all)) ".scaled")], wanted)
    if (k > 1 && found["df"] > fitMeasures(fits[[k - 1]], "df")) {
      test <- try(lavTestLRT(fits[[k - 1]], fits[[k]])[2, c("Chisq diff", "Df diff", "Pr(>Chisq)")])
      if (is.data.frame(test)) found[c("chisq_diff", "df_diff", "pvalue")] <- unlist(test)
    }
    as.list(found)
  }), names(steps))
}

reliability <- function(case) {
  given <- arguments(case)
  fit <- do.call("cfa", c(list(case$model), given))
  by_factor <- function(x) if (is.data.frame(x)) as.list(x[names(x) != "group"]) else as.list(x)
  higher <- if (grepl("g =~ visual", case$model)) "g" else character(0)
  sums <- function(...) by_factor(compRelSEM(fit, return.total = !length(higher), ...))
  found <- list(alpha = sums(tau.eq = TRUE), omega = sums(higher = higher), ave = by_factor(AVE(fit)))
  if (!is.null(given$ordered)) {
    found$alpha_ordinal <- sums(tau.eq = TRUE, ord.scale = FALSE)
    found$omega_ordinal <- sums(ord.scale = FALSE)
  }
  if (is.null(given$group) && !grepl("g =~| ~", case$model)) {
    shared <- given[intersect(names(given), c("data", "ordered", "missing"))]
    found$htmt <- unclass(do.call(htmt, c(list(case$model), shared)))
  }
  found
}

write_json(list(invariance = lapply(cases$invariance, invariance),
                reliability = lapply(cases$reliability, reliability)),
           paths[2], digits = I(8), auto_unbox = TRUE, na = "null")
