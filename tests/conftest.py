import os

from hypothesis import settings

os.environ["LC_ALL"] = "C.UTF-8"  # Messages in English, whatever the machine's locale.
settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")
