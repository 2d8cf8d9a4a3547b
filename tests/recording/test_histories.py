"""Random histories of allocations, against the truth that the script itself keeps."""

import pytest

HISTORY = """
    import random, torch
    from gpuprobe.recording import Span, edge, inner_edge
    chance = random.Random(SEED)
    tensors, blocks, holds, running, ended = [], [], [], [], []
    def in_use(card):
        return sum(size for on, size, _ in tensors + blocks if on == card)
    def note():
        for _, truth in running:
            for card in (0, 1):
                truth[card]["peak"] = max(truth[card]["peak"], in_use(card))
    def take(live, make):
        card, size = chance.randrange(2), chance.randint(1, 150) * 2 * MIB
        live.append((card, size, make(card, size)))
        note()
    def drop(live):
        return live and live.pop(chance.randrange(len(live)))
    def seen_alone(change):  # what no pool counts is only sampled, so readings on both sides pin it down
        inner_edge(), change() and None, inner_edge()
    def begin():
        running.append((Span("span"), [{"start": in_use(card), "peak": in_use(card)} for card in (0, 1)]))
        edge(begin=[running[-1][0]], quick=chance.random() < 0.5)
    def end():
        if running:
            span, truth = drop(running)
            edge(end=[span], quick=chance.random() < 0.5)
            ended.append((span, [
                [seen["peak"], seen["peak"] - seen["start"], in_use(card) - seen["start"]]
                for card, seen in enumerate(truth)
            ]))
    steps = [
        *[lambda: take(tensors, lambda card, size: torch.empty(size // 4, device=f"cuda:{card}"))] * 3,
        *[lambda: drop(tensors)] * 3,
        lambda: seen_alone(lambda: take(blocks, lambda card, size: allocate(size, card))),
        lambda: seen_alone(lambda: drop(blocks)),
        lambda: holds.pop().release() if holds else holds.append(gpuprobe.hold(GIB, chance.randrange(2))),
        lambda: torch.cuda.reset_peak_memory_stats(chance.randrange(2)),
        torch.cuda.empty_cache,
        *[begin, end] * 2,
    ]
    with gpuprobe.record() as recorder:
        allocate(0, 0), allocate(0, 1)
        for _ in range(600):
            chance.choice(steps)()
    read_back = {span.number: span.usage for span in recorder.recording.spans}
    show([
        {
            "truth": truth,
            "figures": [[card.peak, card.added, card.kept] for card in span.usage.devices.values()],
            "same": span.revised() == read_back[span.number],
        }
        for span, truth in ended
    ])
"""


@pytest.mark.parametrize(
    ("seed", "allocator"), [(1, ""), (2, "expandable_segments:True"), (3, "backend:cudaMallocAsync")]
)
def test_figures_are_the_truth_and_read_back_the_same(machine, seed, allocator):
    machine.cards("2x80GiB")
    machine.stand_ins(allocator)
    spans = machine.value(HISTORY.replace("SEED", str(seed)))
    assert len(spans) > 30
    assert [span["figures"] for span in spans] == [span["truth"] for span in spans]
    assert all(span["same"] for span in spans)
