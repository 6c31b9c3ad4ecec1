# Seconds for the bare fits of one replicate, or with "tvem" for one model with 20 knots.
suppressMessages({library(mgcv); library(refund)})
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1])
fastest <- function(fit) min(replicate(15, {start <- Sys.time(); fit(); as.numeric(Sys.time() - start, units = "secs")}))
mediator_fit <- function(k) {
  bam(m ~ s(time, bs = "ps", k = k) + s(time, by = x, bs = "ps", k = k, m = c(2, 1)), data = rows, discrete = TRUE)
}
if (arguments[2] == "tvem") {
  cat(fastest(function() mediator_fit(24)))
} else {
  grid <- sort(unique(rows$time))
  people <- rows[!duplicated(rows$id), c("x", "y")]
  people$curve <- t(sapply(split(rows, rows$id), function(own) approx(own$time, own$m, grid, rule = 2)$y))
  cat(fastest(function() {
    mediator_fit(7)
    pfr(y ~ lf(curve, argvals = grid) + x, family = binomial(), data = people, method = "REML")
  }))
}
