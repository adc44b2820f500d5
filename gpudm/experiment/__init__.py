"""From a config to trials to a run folder."""

from importlib import import_module

import_module("gpudm.experiment.tasks")  # this registers them; no other module here imports one
