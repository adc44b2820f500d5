# Every detector that suits a table of 30 measurements, at its defaults: which finds the malignant tumours?
# Left out: grubbs and the depths (1 to 3 columns), contextual, collective and conv_autoencoder (they need
# a context, an order or an image), devnet and guided_distance (they train on the labels) and the top-n
# searches (their answer is knn_distance's).
task: outliers
data: {builtin: breast_cancer, target: target, positive: malignant}
models:
  # Statistical
  - zscore
  - mahalanobis
  - mixture
  - hbos
  - ecod
  - kde
  - deviation
  # Distance and local density
  - sample_distance
  - knn_distance
  - db_outlier
  - odin
  - rof
  - lof
  - cof
  - inflo
  - loci
  - abod
  # Reconstruction and code length
  - pca_outlier
  - compression
  - autoencoder
  - sparse_autoencoder
  - vae
  # Others
  - embedding_detector
  - oc_nn
  - isolation_forest
