task: cluster
data: {path: ../training.csv, id: shopper, target: kind,
  encoding: utf-8}
prepare:
- impute: {strategy: mean}
- one_hot: {columns: null, max_categories: 100}
- standardize: {with_mean: true, with_std: true}
models:
- kmeans: {n_clusters: 3, init: k-means++, n_init: auto, max_iter: 300, tol: 0.0001,
    random_state: null}
seed: 0
device: cpu
backend: auto
