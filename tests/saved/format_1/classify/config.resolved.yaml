task: classify
data: {path: ../training.csv, id: shopper, target: kind,
  encoding: utf-8}
prepare:
- impute: {strategy: mean}
- one_hot: {columns: null, max_categories: 100}
- standardize: {with_mean: true, with_std: true}
models:
- knn: {n_neighbors: 5, weights: uniform, metric: euclidean, p: 2.0}
- linear_svm: {C: 1.0, loss: squared_hinge, penalty: l2, fit_intercept: true, intercept_scaling: 1.0,
    class_weight: null, tol: 0.0001, max_iter: 1000}
- logistic_regression: {C: 1.0, l1_ratio: 0.0, penalty: elasticnet, fit_intercept: true,
    class_weight: null, tol: 0.0001, max_iter: 100}
- mlp:
    hidden_layer_sizes: [4]
    alpha: 0.0001
    batch_size: auto
    learning_rate_init: 0.001
    max_iter: 200
    tol: 0.0001
    n_iter_no_change: 10
    class_weight: null
    random_state: null
- svm: {C: 1.0, kernel: rbf, gamma: spread, degree: 3, coef0: 0.0, tol: 0.001, max_iter: -1,
    class_weight: null, probability: false, cache_size: null, decision_function_shape: ovr}
validate: {method: cross_validation, n_splits: 5, stratify: true}
seed: 0
device: cpu
backend: auto
