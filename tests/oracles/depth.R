# Writes depth.json: Rscript tests/oracles/depth.R
library(ddalpha)
set.seed(1)
tables <- list(smooth = round(matrix(rnorm(300), ncol = 2), 6), grid = round(matrix(rnorm(300, sd = 3), ncol = 2)))
result <- lapply(tables, function(table) {
  new <- round(matrix(rnorm(40, sd = 2), ncol = 2), 3)
  count <- function(points) round(depth.halfspace(points, table, exact = TRUE) * nrow(table))
  list(table = table, depths = count(table), new = new, new_depths = count(new))
})
jsonlite::write_json(result, "tests/oracles/depth.json", digits = NA)
