"""A conftest.py that mixes the tests, in the same way in every worker."""

import random


def pytest_collection_modifyitems(items):
    random.Random(1).shuffle(items)
