# Fit Gaussian mixtures to 150 irises, and let BIC choose the number and shape of the components.
task: cluster
data: {builtin: iris, target: target}   # the target is only compared with, never a feature
models:
  - gmm:
      n_components: {sweep: {from: 2, to: 5}}
      covariance_type: {sweep: [full, tied, diag, spherical]}
      n_init: 3
metrics: [bic, aic, silhouette, ari]
