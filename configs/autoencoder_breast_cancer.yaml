# Score 569 tumours by how badly a network copies them, and see which network finds the malignant ones.
task: outliers
data: {builtin: breast_cancer, target: target, positive: malignant}
models:
  - autoencoder
  - autoencoder: {hidden_neuron_list: {sweep: [[16, 2], [16, 8]]}}
  - autoencoder: {loss: bce}
