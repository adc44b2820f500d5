from tests.support.contract import DRAWN_BY_ROW, Terms

TERMS = {
    "kmeans": Terms(excused=DRAWN_BY_ROW),
    "gmm": Terms(excused=DRAWN_BY_ROW),
    "svm": Terms({"tol": 1e-10}),  # two solves agree only as far as their tolerance
    # The networks' defaults would make the checks slow.
    "autoencoder": Terms({"epoch_num": 5}, is_network=True),
    "mlp": Terms({"max_iter": 20, "learning_rate_init": 0.01}, DRAWN_BY_ROW, is_network=True),
}
