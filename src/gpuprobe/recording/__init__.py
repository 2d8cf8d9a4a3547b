from contextlib import contextmanager


def inner_edge():
    pass


@contextmanager
def holding(uuid):
    yield lambda change: None
