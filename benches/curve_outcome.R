# Seconds for the three bare outcome fits of one replicate, with as many basis functions as the second argument.
suppressMessages(library(mgcv))
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1])
varying <- sprintf("s(time, by = %s, k = %s)", grep("^[xw]", names(rows), value = TRUE), arguments[2])
formula <- reformulate(c(sprintf("s(time, k = %s)", arguments[2]), varying), "y")
cells <- split(rows, rows$z + rows$t)
seconds <- function() {
  start <- Sys.time()
  for (cell in cells) bam(formula, data = cell, discrete = TRUE)
  as.numeric(Sys.time() - start, units = "secs")
}
cat(min(replicate(if (nrow(rows) > 1e5) 2 else 15, seconds())))
