import gc
import os

from hypothesis import settings
from threadpoolctl import threadpool_limits

# The matrices are small, and the tests run in parallel.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["MPLBACKEND"] = "Agg"
threadpool_limits(1)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Otherwise each full garbage collection walks all the modules and test cases again."""
    gc.freeze()
