# Writes medoids.json: run `Rscript medoids.R` in this folder. Needs the packages cluster, cba and jsonlite.
suppressMessages({library(cluster); library(cba)})
set.seed(1)

blobs <- function(n, d, k) round(matrix(rnorm(n * d), n) + 3 * matrix(rnorm(k * d), k)[sample(k, n, TRUE), ], 3)
medoids <- function(fit) list(medoids = sort(fit$id.med) - 1, cost = fit$objective[["swap"]] * length(fit$clustering))

points <- blobs(300, 3, 6)
pams <- list()
for (metric in c("euclidean", "manhattan")) for (k in c(1, 2, 5, 12)) {
  pams[[length(pams) + 1]] <- c(list(metric = metric, k = k), medoids(pam(points, k, metric = metric)))
}
claras <- replicate(40, 300 * clara(points, 5, samples = 5, sampsize = 50, rngR = TRUE, pamLike = TRUE)$objective)

mixed <- data.frame(
  age = round(runif(60, 18, 90)),
  income = round(rlnorm(60, 10), 2),
  colour = factor(sample(c("red", "green", "blue"), 60, TRUE)),
  size = factor(sample(c("S", "M", "L", "XL"), 60, TRUE), c("S", "M", "L", "XL"), ordered = TRUE),
  member = factor(sample(c("no", "yes"), 60, TRUE)),
  fever = rbinom(60, 1, 0.3)
)
for (column in c("income", "colour", "size", "fever")) mixed[sample(60, 8), column] <- NA
gower <- daisy(mixed, "gower", type = list(asymm = "fever"))

kinds <- matrix(runif(3 * 24) < 0.4, 3)
baskets <- 1 * xor(kinds[sample(3, 120, TRUE), ], matrix(runif(120 * 24) < 0.14, 120))
rocks <- list()
for (setting in list(c(0.5, 3), c(0.4, 3), c(0.3, 6), c(0.6, 2))) {
  # Left to itself, cba takes 1 - theta in floats, and loses pairs that lie exactly on the threshold.
  invisible(capture.output(fit <- rockCluster(baskets, setting[2], round(1 - setting[1], 9), setting[1])))
  rocks[[length(rocks) + 1]] <- list(theta = setting[1], k = setting[2], labels = as.integer(fit$cl) - 1)
}

jsonlite::write_json(
  list(
    points = points, pam = pams, clara_costs = claras,
    mixed = as.list(mixed), gower = as.vector(gower), gower_pam = medoids(pam(gower, 4)),
    baskets = baskets, rock = rocks
  ),
  "medoids.json", digits = NA, auto_unbox = TRUE, na = "null"
)
