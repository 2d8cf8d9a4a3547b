from machines import GIB, MIB


def test_cupy_peaks_are_exact_inside_its_cache(machine):
    assert machine.value("""
        import cupy
        cupy.empty(GIB, cupy.uint8)
        with gpuprobe.measure() as usage:
            cupy.empty(100 * MIB, cupy.uint8)
        show([usage.added, usage.kept, usage.exact])
    """) == [100 * MIB, 0, True]


def test_cupy_in_another_thread_is_seen_by_its_growth_and_not_exact(machine):
    assert machine.value("""
        import cupy, threading
        cupy.empty(1)
        with gpuprobe.measure() as usage:
            thread = threading.Thread(target=cupy.empty, args=(100 * MIB, cupy.uint8))
            thread.start()
            thread.join()
        show([usage.added, usage.exact])
    """) == [100 * MIB, False]


def test_a_failure_in_our_hook_does_not_reach_the_allocation(machine):
    result = machine.run("""
        import cupy
        cupy.empty(1)
        with gpuprobe.measure():
            del cupy.MemoryPool.used_bytes
            show(cupy.empty(7).shape)
    """)
    assert result.stdout == "[7]\n"
    assert result.stderr.count("CupyPool failed") == 1


def test_reading_cupys_pool_makes_no_context_on_another_card(machine):
    machine.cards("2x24GiB")
    assert machine.value("""
        import cupy, torch
        with gpuprobe.measure():
            kept = torch.empty(MIB, device="cuda:1")
        show([len(card.processes) for card in gpuprobe.devices()])
    """) == [0, 1]


def test_jaxs_preallocation_is_footprint_and_only_a_new_high_is_exact(machine):
    first, lower, higher = machine.value("""
        import jax.numpy as jnp
        with gpuprobe.measure() as first:
            jnp.zeros(200 * MIB, jnp.uint8)
        with gpuprobe.measure() as lower:
            kept = jnp.zeros(50 * MIB, jnp.uint8)
        with gpuprobe.measure() as higher:
            jnp.zeros(400 * MIB, jnp.uint8)
        show([first, lower, higher])
    """)
    assert (first["added"], first["kept"]) == (200 * MIB, 0)
    assert first["footprint"] > 17 * GIB
    assert (lower["added"], lower["exact"]) == (50 * MIB, False)
    assert (higher["added"], higher["exact"]) == (400 * MIB, True)


def test_the_peaks_of_two_pools_may_not_have_coincided(machine):
    assert machine.value("""
        import cupy, torch
        torch.empty(1, device="cuda"), cupy.empty(1)
        with gpuprobe.measure() as usage:
            torch.empty(25 * MIB, device="cuda"), cupy.empty(50 * MIB)
        show([usage.added, usage.exact])
    """) == [300 * MIB, False]
