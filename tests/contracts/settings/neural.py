from tests.support.contract import Terms

# The networks' defaults would make the checks slow.
SMALL = {"hidden_neuron_list": [8], "epoch_num": 2}

TERMS = {
    "sparse_autoencoder": Terms(SMALL, is_network=True),
    "vae": Terms(SMALL, is_network=True),
    "conv_autoencoder": Terms({"channels": [4], "epoch_num": 2}, is_network=True),
    "oc_nn": Terms({"epoch_num": 1, "batch_size": 32}, is_network=True),
    "devnet": Terms({"epochs": 1, "batch_size": 32, "lr": 0.05}, is_network=True),
    "guided_distance": Terms({"epochs": 1}, is_network=True),
    "embedding_detector": Terms({"embedder": "pca", "detector": {"lof": {"n_neighbors": 3}}}),
}
