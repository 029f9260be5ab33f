"""From a file to scores and predictions: what the ``nearkin`` command does, as functions.

``data`` is a path for `nearkin.datasets.read_table`, or any table that `nearkin.TableEncoder`
takes, with its label column. The keywords that the functions share are those of `Settings`.
"""

from ._bench import bench
from ._learning import Evaluation, Tuning, evaluate, fit, tune
from ._plots import save_plot
from ._prediction import predict
from ._settings import Settings

__all__ = [
    "Evaluation",
    "Settings",
    "Tuning",
    "bench",
    "evaluate",
    "fit",
    "predict",
    "save_plot",
    "tune",
]
