import pytest

from machines import MIB


@pytest.fixture(params=["simulator", "real bindings"])
def machine(machine, request):
    if request.param == "real bindings":
        machine.real_bindings()
    return machine


def test_a_block_lasts_until_it_is_freed_left_or_dropped(machine):
    assert machine.value("""
        gpuprobe.testing.allocate(0)
        context = gpuprobe.devices()[0].used
        seen = []
        def look():
            seen.append((gpuprobe.devices()[0].used - context) // MIB)
        block = gpuprobe.testing.allocate("99MiB"); look()
        block.free(); block.free(); look()
        with gpuprobe.testing.allocate(10 * MIB): look()
        look()
        block = gpuprobe.testing.allocate("4MiB"); look()
        del block; look()
        show(seen)
    """) == [100, 0, 10, 0, 4, 0]


def test_mistakes_raise_errors_that_say_what_to_do(machine):
    errors = machine.value("""
        from gpuprobe.testing import allocate, busy
        errors = []
        for call in (lambda: allocate("1TiB"), lambda: allocate("2MiB", device=3), lambda: busy(1, duty=50)):
            try:
                call()
            except gpuprobe.GPUProbeError as error:
                errors.append(f"{type(error).__name__}: {error}")
        show(errors)
    """)
    assert errors[0].startswith("OutOfMemory: cannot allocate 1024.00 GiB")
    assert errors[1].startswith("InvalidValue: 3 does not name one of the 1 GPUs")
    assert errors[2].startswith("InvalidValue: duty is a share")


def test_a_block_from_before_measuring_began_is_not_taken_for_context(machine):
    usage = machine.value("""
        block = gpuprobe.testing.allocate("300MiB")
        with gpuprobe.measure() as usage:
            more = gpuprobe.testing.allocate("100MiB")
        show(usage)
    """)
    assert (usage["start"], usage["peak"]) == (300 * MIB, 400 * MIB)
