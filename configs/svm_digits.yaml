# Read 1,797 handwritten digits with an RBF support vector machine. The sweep over C shares its kernel rows.
task: classify
data: {builtin: digits, target: target}
prepare: []   # the pixels already share one scale
models:
  - svm: {C: {sweep: [0.3, 1, 10]}}
validate: {method: cross_validation, n_splits: 5}
