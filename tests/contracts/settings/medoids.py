from tests.support.contract import Terms

TERMS = {
    "clarans": Terms({"max_neighbor": 30, "num_local": 1}),
    "clara": Terms({"n_samples": 2}),
    "rock": Terms({"metric": "gower", "theta": 0.75}),  # the checks' tables are not categorical
}
