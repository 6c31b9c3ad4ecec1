# Seconds per permutation of the F test when it is refitted, on rows that are already whitened.
rows <- read.csv(commandArgs(trailingOnly = TRUE)[1])
basis <- splines::bs(rows$time, df = 6, intercept = TRUE)
columns <- cbind(1, as.matrix(rows[grep("^[xz]", names(rows))]))
null <- do.call(cbind, lapply(seq_len(ncol(columns)), function(j) columns[, j] * basis))
mediator <- rnorm(max(rows$id) + 1)
refits <- 200
elapsed <- system.time(for (s in seq_len(refits)) {
  sum(.lm.fit(cbind(null, sample(mediator)[rows$id + 1] * basis), rows$y)$residuals^2)
})[["elapsed"]]
cat(elapsed / refits)
