# Score 569 tumours by how unusual they are, without labels, and see how well that finds the malignant ones.
task: outliers
data: {builtin: breast_cancer, target: target, positive: malignant}
models:
  - knn_distance: {n_neighbors: {sweep: [5, 50]}}
  - lof: {n_neighbors: {sweep: [20, 200]}}
