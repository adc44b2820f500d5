# Writes density.json: Rscript tests/oracles/density.R
library(dbscan)
set.seed(1)
table <- round(rbind(matrix(rnorm(120, sd = 0.5), ncol = 2), matrix(rnorm(120, 2.5, 0.6), ncol = 2),
                     matrix(runif(40, -3, 6), ncol = 2)), 4)
result <- list(table = table, eps = 0.4, min_samples = 5,
               labels = dbscan(table, 0.4, 5)$cluster - 1, is_core = is.corepoint(table, 0.4, 5),
               core_distances = optics(table, 100, 5)$coredist)
jsonlite::write_json(result, "tests/oracles/density.json", digits = NA, auto_unbox = TRUE)
