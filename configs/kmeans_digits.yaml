# Cluster 1,797 handwritten digits, for several numbers of clusters.
task: cluster
data: {builtin: digits, target: target}   # the target is only compared with, never a feature
prepare: []                               # the pixels already share one scale
models:
  - kmeans: {n_clusters: {sweep: {from: 8, to: 12}}, n_init: 5}
metrics: [silhouette, davies_bouldin, nmi, purity]
