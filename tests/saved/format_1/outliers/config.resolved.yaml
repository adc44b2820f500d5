task: outliers
data:
  path: ../training.csv
  id: shopper
  drop: [kind]
  encoding: utf-8
prepare:
- impute: {strategy: mean}
- one_hot: {columns: null, max_categories: 100}
- standardize: {with_mean: true, with_std: true}
models:
- abod: {n_neighbors: 5, method: fast, weighted: true, duplicates: weigh, metric: euclidean,
    p: 2.0, contamination: 0.1, top_n: null, threshold: null}
- autoencoder:
    hidden_neuron_list: [4, 2]
    epoch_num: auto
    batch_size: auto
    lr: 0.001
    loss: mse
    dropout_rate: 0.2
    random_state: null
    contamination: 0.1
    top_n: null
    threshold: null
- cof: {duplicates: weigh, n_neighbors: 20, metric: euclidean, p: 2.0, contamination: 0.1,
    top_n: null, threshold: null}
- inflo: {duplicates: weigh, n_neighbors: 20, metric: euclidean, p: 2.0, contamination: 0.1,
    top_n: null, threshold: null}
- knn_distance: {n_neighbors: 5, method: largest, metric: euclidean, p: 2.0, contamination: 0.1,
    top_n: null, threshold: null}
- lof: {duplicates: weigh, n_neighbors: 20, metric: euclidean, p: 2.0, contamination: 0.1,
    top_n: null, threshold: null}
- mixture: {n_components: 2, scoring: density, covariance_type: full, tol: 0.001,
    reg_covar: 1.0e-06, max_iter: 100, n_init: 1, init_params: kmeans, random_state: null,
    contamination: 0.1, top_n: null, threshold: null}
- odin: {duplicates: weigh, n_neighbors: 20, metric: euclidean, p: 2.0, contamination: 0.1,
    top_n: null, threshold: null}
seed: 0
device: cpu
backend: auto
