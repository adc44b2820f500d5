"""Steps that prepare a table. In a config they are listed under `prepare`."""

from gpudm.preprocessing.impute import SimpleImputer
from gpudm.preprocessing.one_hot import OneHotEncoder
from gpudm.preprocessing.preparation import DEFAULT_STEPS, Preparation
from gpudm.preprocessing.standardize import StandardScaler

__all__ = ["DEFAULT_STEPS", "OneHotEncoder", "Preparation", "SimpleImputer", "StandardScaler"]
