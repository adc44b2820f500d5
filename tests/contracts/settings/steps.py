from tests.support.contract import Terms

TERMS = {
    "cluster_impute": Terms({"n_clusters": 2}),
    "cluster_denoise": Terms({"clusterer": {"kmeans": {"n_clusters": 1}}, "min_size": 1}),
    "cluster_reduction": Terms({"n_clusters": 4}),
    "concept_hierarchy": Terms({"mapping": {"low": [None, 0.5], "high": [0.5, None]}}),
    "regression_smoothing": Terms({"target": 0}),
    "regression_reduction": Terms({"target": 0}),
    "recency": Terms({"columns": [0]}, table=lambda table: table[:, :1].copy()),
    "umap": Terms({"n_epochs": 3}),
    "svd": Terms({"n_components": 1}),
}
