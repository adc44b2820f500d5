from tests.support.contract import DRAWN_BY_ROW, Terms

MEMBERS = {"estimators": ["logistic_regression", "gaussian_nb"]}
TIED_SPLITS = dict.fromkeys(DRAWN_BY_ROW, "equally good splits are chosen at random or by rounding")

TERMS = {
    "voting": Terms(MEMBERS),
    "stacking": Terms(MEMBERS | {"cv": 2}, dict.fromkeys(DRAWN_BY_ROW, "repeated rows change the folds")),
    "bagging": Terms({"n_estimators": 3}, DRAWN_BY_ROW),
    "adaboost": Terms({"n_estimators": 4}, TIED_SPLITS),
    "gradient_boosting": Terms({"n_estimators": 5}, TIED_SPLITS),
    "hist_gradient_boosting": Terms(
        {"max_iter": 5, "min_samples_leaf": 2}, dict.fromkeys(DRAWN_BY_ROW, "a leaf's size counts rows")
    ),
    "xgboost": Terms({"n_estimators": 5}, needs="xgboost"),
}
