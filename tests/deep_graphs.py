"""Programs that look at a deep graph and then drop it on a small stack. Run as a script.

Each ends by checking that the whole graph is gone, with the garbage collector off.
"""

import contextlib
import gc
import threading
import weakref

import torch
import torch._dynamo  # on torch 2.11 this import leaves its callers' frames in a cycle
from torch import nn
from torchviz import make_dot

from autograd_pitfalls import diagnose, draw, replay, snapshot
from programs import Negate

STACK = 128 * 1024  # bytes: too little for 1,000 nodes that are freed inside one another
STEPS = 2000


def on_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def chain(h, w, steps=STEPS):
    for _ in range(steps):
        h = (h * w).tanh()
    return h


def plain(w):
    return [chain(w, w)]


def snapshot_of_a_chain(w):
    assert len(snapshot(h := chain(w, w)).nodes) == 2 * STEPS + 1
    return [h]


def picture_of_a_chain(w):
    assert "folded" in draw(h := chain(w, w)).svg
    with contextlib.suppress(RecursionError):  # torchviz's own limit
        make_dot(h)
    gc.collect()  # and its own reference cycle
    return [h]


def replay_of_a_chain(w):
    assert len(replay(loss := chain(w, w).sum(), retain_graph=True).steps) == 2 * STEPS + 2
    return [loss]


def middle_outlives_the_end(w):
    middle = chain(w, w)
    snapshot(end := chain(middle, w))
    return [middle, end]  # a list is emptied from its last item


def end_outlives_the_middle(w):
    return middle_outlives_the_end(w)[::-1]


def every_step_kept_and_stacked(w):
    states = [w]
    for _ in range(STEPS):
        states.append(chain(states[-1], w, 1))
    snapshot(stacked := torch.stack(states))
    return [states[-1], stacked]


def skip_connections_and_custom_functions(w):
    older = newer = w
    for _ in range(STEPS):
        older, newer = newer, Negate.apply(newer).sin() + older
    snapshot(newer)
    return [newer]


def growing_between_looks(w):
    h = w
    for _ in range(100):
        snapshot(h := chain(h, w, 10))
    return [h]


def growing_beside_the_graph_that_is_looked_at(w):
    h = w
    for _ in range(STEPS):
        h = h.tanh()
        snapshot(w.sum())  # which reads `h`, in search of names
    return [h]


def each_step_on_a_new_thread(w):
    last = [w]
    for _ in range(STEPS):
        on_a_thread(lambda: last.append(last.pop().tanh()))
    snapshot(last)
    return last


def diagnosed_without_backward(w):
    with diagnose():
        return [chain(w, w)]


def diagnosed_recurrent_network(w):
    with diagnose():
        states, _ = nn.GRU(2, 2)(w.expand(STEPS // 4, 2))
        states[-1].sum().backward()
    return [states]


def diagnosed_second_derivative(w):
    with diagnose():
        (slope,) = torch.autograd.grad(chain(w, w).sum(), w, create_graph=True)
        slope.sum().backward()
    return [slope]


PROGRAMS = [
    plain,
    snapshot_of_a_chain,
    picture_of_a_chain,
    replay_of_a_chain,
    middle_outlives_the_end,
    end_outlives_the_middle,
    every_step_kept_and_stacked,
    skip_connections_and_custom_functions,
    growing_between_looks,
    growing_beside_the_graph_that_is_looked_at,
    each_step_on_a_new_thread,
    diagnosed_without_backward,
    diagnosed_recurrent_network,
    diagnosed_second_derivative,
]

if __name__ == "__main__":
    threading.stack_size(STACK)
    gc.disable()
    for program in PROGRAMS:
        w = torch.ones(2, requires_grad=True)
        watched, kept = weakref.ref(w), program(w)
        del w
        assert watched() is not None
        on_a_thread(kept.clear)
        print(program.__name__, "freed" if watched() is None else "kept alive", flush=True)
    w = torch.ones(2, requires_grad=True)
    snapshot(left_for_the_exit := chain(w, w, 30_000))  # too deep for the main thread's stack
