# Writes validation.json: fpc's Dunn index, within-cluster squares and bootstrap stability.
# Run `Rscript validation.R` in this folder, with fpc and jsonlite.
library(fpc)
set.seed(7)

centres <- rbind(c(0, 0, 0), c(3, 0, 1), c(0, 9, 0), c(8, 8, 8))
rows <- round(centres[rep(1:4, c(22, 20, 15, 3)), ] + matrix(rnorm(180), 60), 4)
rownames(rows) <- seq_len(nrow(rows))
labels <- cutree(hclust(dist(rows), "average"), 5)

indices <- lapply(c(euclidean = "euclidean", manhattan = "manhattan", chebyshev = "maximum"), function(method) {
  cluster.stats(dist(rows, method), labels, silhouette = FALSE)[c("dunn", "within.cluster.ss")]
})

# The first call clusters all rows; each later one is handed a bootstrap's distinct rows.
samples <- list()
recording <- function(data, ...) {
  samples[[length(samples) + 1]] <<- as.integer(rownames(data)) - 1
  hclustCBI(data, ...)
}
boot <- clusterboot(
  rows, B = 20, bootmethod = "boot", clustermethod = recording, k = 5, method = "average",
  scaling = FALSE, count = FALSE
)

jsonlite::write_json(
  list(
    fpc = as.character(packageVersion("fpc")), rows = unname(rows), labels = unname(labels), indices = indices,
    samples = samples[-1], partition = unname(boot$partition), jaccard = boot$bootresult,
    dissolved = boot$bootbrd, recovered = boot$bootrecover
  ),
  "validation.json", digits = NA, auto_unbox = TRUE
)
