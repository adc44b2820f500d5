from tests.support.contract import Terms

# The defaults would call all of the sample noise.
TERMS = {
    "dbscan": Terms(table=lambda table: table / 4),
    "sting": Terms({"n_levels": 4, "min_count": 2}),
    "clique": Terms({"max_dim": 2}),
}
