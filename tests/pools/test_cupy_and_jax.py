from machines import GIB, MIB


def test_cupy_peaks_are_exact_also_inside_its_cache(machine):
    machine.real_cupy()
    spans = machine.value("cupy_spans.py::passing_arrays", 1024, 10, 100, 1024)
    assert [(usage["added"], usage["kept"], usage["exact"]) for usage in spans] == [
        (mib * MIB, 0, True) for mib in (1024, 10, 100, 1024)
    ]


def test_cupy_in_another_thread_is_seen_by_its_growth_and_not_exact(machine):
    machine.real_cupy()
    assert machine.value("cupy_spans.py::array_in_another_thread") == [100 * MIB, False]


def test_a_failure_in_our_hook_does_not_reach_the_allocation(machine):
    machine.real_cupy()
    result = machine.run("cupy_spans.py::array_while_the_pool_cannot_be_read")
    assert result.stdout == "[7]\n"
    assert result.stderr.count("CupyPool failed") == 1


def test_reading_cupys_pool_makes_no_context_on_another_card(machine):
    machine.real_torch("2x24GiB")
    machine.real_cupy()
    assert machine.value("cupy_spans.py::processes_after_torch_used_the_second_gpu") == [0, 1]


def test_jaxs_preallocation_is_footprint_and_only_a_new_high_is_exact(machine):
    machine.jax_stand_in()
    first, lower, higher = machine.value("jax_spans.py::first_lower_and_higher")
    assert (first["added"], first["kept"]) == (200 * MIB, 0)
    assert first["footprint"] > 17 * GIB
    assert (lower["added"], lower["exact"]) == (50 * MIB, False)
    assert (higher["added"], higher["exact"]) == (400 * MIB, True)


def test_the_peaks_of_two_pools_may_not_have_coincided(machine):
    machine.real_torch()
    machine.real_cupy()
    assert machine.value("cupy_spans.py::tensor_and_array") == [300 * MIB, False]
