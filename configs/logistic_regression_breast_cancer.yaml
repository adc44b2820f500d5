# Tell malignant tumours from benign ones with linear models, and see what a sparser model costs.
task: classify
data: {builtin: breast_cancer, target: target, positive: malignant}
validate: {method: cross_validation, n_splits: 5}
models:
  - logistic_regression: {C: {sweep: [0.1, 1, 10]}, l1_ratio: {sweep: [0, 1]}}   # ridge, lasso
  - linear_svm: {C: 0.1}
metrics: [roc_auc, accuracy, f1]
