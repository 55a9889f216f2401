import atexit
import os
import shutil
import tempfile

from hypothesis import settings

os.environ["MPLBACKEND"] = "Agg"
os.environ["SEMLITE_CACHE"] = tempfile.mkdtemp()  # never the user's own
atexit.register(shutil.rmtree, os.environ["SEMLITE_CACHE"], ignore_errors=True)

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
