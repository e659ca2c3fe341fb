"""Loading trials into a DataFrame, from the user's files or from a published data set."""

from hslba.data.datasets import DATASETS, load_data
from hslba.data.readers.trial_files import read_trials

__all__ = ["DATASETS", "load_data", "read_trials"]
