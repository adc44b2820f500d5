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
- gmm: {n_components: 2, covariance_type: full, tol: 0.001, reg_covar: 1.0e-06, max_iter: 100,
    n_init: 1, init_params: kmeans, weights_init: null, means_init: null, precisions_init: null,
    random_state: null, warm_start: false}
seed: 0
device: cpu
backend: auto
