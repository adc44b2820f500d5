from tests.support.contract import Terms

# scikit-learn's smallest samples have ten rows.
TERMS = {"loci": Terms({"n_min": 5})}
