from tests.support.contract import Terms

TERMS = {
    "grubbs": Terms({"columns": 0}),
    "hull_depth": Terms({"columns": [0, 1]}),
    "isodepth": Terms({"columns": [0, 1]}),
    "fdc": Terms({"columns": [0, 1]}),
    "pca_outlier": Terms({"n_components": 1}),
    "isolation_forest": Terms({"n_estimators": 3}),
    "sample_distance": Terms({"n_samples": 8}),
    "compression": Terms({"reference_size": 30}),
    "contextual": Terms({"context": 0}),
    "collective": Terms({"window": 2}),
}
