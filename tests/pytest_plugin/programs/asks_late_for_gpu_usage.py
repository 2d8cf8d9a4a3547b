"""A test that asks for `gpu_usage` where collection cannot see it."""

from suite_tools import use


def test_it(request):
    usage = request.getfixturevalue("gpu_usage")
    use("100MiB")
    assert usage.added == 100 * 2**20
