# Writes diana.json: Rscript tests/oracles/diana.R
library(cluster)
set.seed(1)
groups <- function(n, d) matrix(round(rnorm(n * d) + 3 * sample(0:3, n, TRUE), 4), n)
cases <- list(
  list(table = groups(40, 2), metric = "euclidean"),
  list(table = groups(30, 4), metric = "manhattan"),
  list(table = matrix(round(exp(3 * rnorm(60)), 4), 30), metric = "euclidean")
)
answers <- lapply(cases, function(case) {
  tree <- as.hclust(diana(case$table, metric = case$metric))
  c(case, list(merge = tree$merge, height = tree$height))
})
jsonlite::write_json(answers, "tests/oracles/diana.json", digits = NA, auto_unbox = TRUE)
