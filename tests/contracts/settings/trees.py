from tests.support.contract import DRAWN_BY_ROW, Terms

TERMS = {
    "random_forest": Terms({"n_estimators": 10}, DRAWN_BY_ROW),
    "id3": Terms(excused={"check_class_weight_classifiers": "it grows until its leaves are pure"}),
}
