"""Experience replay that keeps each observation, and each frame of a stack, once.

Each environment writes its own ring of rows. A row is an observation with the action and reward
that led to it, so a transition is a row and the one before it. An episode's first row has none.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from qladder.environments.encoding import Encoding, Observation, Tensor
from qladder.environments.transitions import Transitions
from qladder.runtime.errors import Error
from qladder.storage.arrays import OnDisk

# Schaul and others' (2016) exponent, and a floor that lets every transition be drawn again.
PRIORITY_POWER, LEAST_ERROR = 0.6, 1e-3
BRANCHES = 8
# Saved rows are put back this many bytes at a time.
PIECE_BYTES = 2**22


class ReplayRows(NamedTuple):
    """The buffer's columns, by environment and place in its ring."""

    observation: Observation
    action: Tensor
    reward: Tensor
    terminated: Tensor
    first: Tensor
    greedy: Tensor


class Replay(NamedTuple):
    """For each ring, `head` is the next place to write and `size` the number of rows."""

    rows: ReplayRows
    priority: Array | None
    head: Array
    size: Array


class Minibatch(NamedTuple):
    """Transitions of up to n steps, from the row at `place` to the row at `later`.

    Attributes:
        reward: The discounted sum of the rewards between them.
        discount: What the value of `later` counts for: 0 if the episode terminated.
        weight: In the loss. It is 0 for a draw that fell on no transition.
    """

    ring: Array
    place: Array
    later: Array
    action: Array
    reward: Array
    discount: Array
    weight: Array


def empty(encoding: Encoding, n_envs: int, capacity: int, prioritized: bool) -> Replay:
    def zeros(like: Tensor) -> Array:
        return jnp.zeros((n_envs, capacity, *like.shape), like.dtype)

    flag, number = np.False_, np.float32(0)
    row = ReplayRows(encoding.blank(stacks=False), np.int32(0), number, flag, flag, flag)
    counts = jnp.zeros(n_envs, jnp.int32)
    return Replay(jax.tree.map(zeros, row), zeros(number) if prioritized else None, counts, counts)


def refilled(column: Array, saved: Tensor) -> Array:
    """An empty column with saved rows at the start of its rings. It is overwritten in place."""
    rings, used, *cell = saved.shape
    if used > column.shape[1]:
        raise Error("The run's replay is larger than its buffer_size. Use another copy of it.")
    if not math.prod(saved.shape):
        return column
    length = max(1, PIECE_BYTES // (saved.dtype.itemsize * math.prod(cell)))
    places = list(product(range(rings), range(0, used, length)))
    if isinstance(saved, OnDisk):
        pieces = saved.pieces(length)
    else:
        pieces = (saved[ring, start : start + length] for ring, start in places)
    for place, piece in zip(places, pieces, strict=True):
        # Without the wait, all the pieces could be queued in memory at once.
        column = _written(column, piece, np.array([*place, *[0] * len(cell)], np.int32))
        column.block_until_ready()
    return column


@partial(jax.jit, donate_argnums=0)
def _written(column: Array, piece: Array, start: Array) -> Array:
    return jax.lax.dynamic_update_slice(column, piece[None], tuple(start))


def append(replay: Replay, new: Transitions) -> Replay:
    def in_turn(reset: Array, step: Array) -> Array:
        return jnp.stack([reset, step], axis=1).reshape(2 * len(step), *step.shape[1:])

    n_envs, capacity = replay.rows.first.shape
    no, kept = jnp.zeros_like(new.started), in_turn(new.started, new.stepped)
    resets = ReplayRows(new.start, 0 * new.action, 0 * new.reward, no, ~no, no)
    steps = ReplayRows(new.reached, new.action, new.reward, new.terminated, no, new.greedy)
    rows = jax.tree.map(in_turn, resets, steps)
    count = kept.cumsum(axis=0, dtype=jnp.int32)
    places = jnp.where(kept, (replay.head + count - 1) % capacity, capacity)

    def write(column: Array, cells: Array) -> Array:
        return column.at[jnp.arange(n_envs), places].set(cells, mode="drop")

    priority = replay.priority
    if priority is not None:  # new transitions get the highest priority
        priority = write(priority, ~rows.first * jnp.where(priority.any(), priority.max(), 1))
    head, size = (replay.head + count[-1]) % capacity, (replay.size + count[-1]).clip(max=capacity)
    return Replay(jax.tree.map(write, replay.rows, rows), priority, head, size)


def sample(
    replay: Replay, draws: Array, n_step: int, frames: int, discount: Array, correction: Array
) -> Minibatch:
    """A transition for each of `draws`, which are uniform on [0, 1), by update and then by 2.

    `correction` is the exponent of the importance weights, which undo the priorities at 1.
    """
    rows, (n_envs, capacity) = replay.rows, replay.rows.first.shape
    if replay.priority is None:
        ring = _below(draws[..., 0], n_envs)
        next_row, weight = _below(draws[..., 1], replay.size[ring]), jnp.ones_like(draws[..., 0])
    else:
        ring, next_row = jnp.divmod(_by_priority(replay.priority.ravel(), draws), capacity)
        priority = replay.priority[ring, next_row]
        weight = jnp.where(priority > 0, priority**-correction, 0)
        weight /= weight.mean(axis=-1, keepdims=True).clip(min=1e-30)
    newer = (replay.head[ring] - 1 - next_row) % capacity
    older = replay.size[ring] - 1 - newer
    # In a full ring, the oldest rows have lost the frames before them.
    has_all_frames = older >= jnp.where(replay.size[ring] < capacity, 1, frames)
    weight *= has_all_frames & ~rows.first[ring, next_row]

    # The return stops at a reset, at the newest row, and before a random action.
    offset = jnp.arange(n_step, dtype=jnp.int32)
    window = ring[..., None], (next_row[..., None] + offset) % capacity
    goes_on = (offset == 0) | (rows.greedy[window] & (offset <= newer[..., None]))
    length = jnp.where(goes_on, n_step, offset).min(axis=-1)
    reward = jnp.where(offset < length[..., None], discount**offset * rows.reward[window], 0)
    place, later = (next_row - 1) % capacity, (next_row + length - 1) % capacity
    discount = jnp.where(rows.terminated[ring, later], 0, discount**length)
    return Minibatch(
        ring, place, later, rows.action[ring, next_row], reward.sum(-1), discount, weight
    )


def minibatches(
    replay: Replay, encoding: Encoding, batches: Minibatch
) -> Callable[[Array], tuple[Observation, Minibatch, Observation]]:
    """The function from a minibatch's number to it, and the observations before and after.

    Images are large, so they are gathered only as each minibatch is asked for.
    """
    seen = [without_images(replay, batches.ring, at) for at in (batches.place, batches.later)]

    def minibatch(i: Array) -> tuple[Observation, Minibatch, Observation]:
        batch, now, later = jax.tree.map(lambda column: column[i], (batches, *seen))
        now = now._replace(images=images(replay, encoding, batch.ring, batch.place))
        return now, batch, later._replace(images=images(replay, encoding, batch.ring, batch.later))

    return minibatch


def without_images(replay: Replay, ring: Array, place: Array) -> Observation:
    values, _, mask = replay.rows.observation
    return Observation(values[ring, place], (), mask[ring, place])


def images(replay: Replay, encoding: Encoding, ring: Array, place: Array) -> tuple[Array, ...]:
    """The images at some rows, with any stacks of frames put together again."""
    rows, capacity = replay.rows, replay.rows.first.shape[1]
    if encoding.padding is None:
        return tuple(image[ring, place] for image in rows.observation.images)
    back = jnp.arange(encoding.frames, dtype=jnp.int32)[::-1]
    ring, place = ring[:, None], place[:, None]
    first = rows.first[ring, (place - back) % capacity]
    age = jnp.where(first, back, encoding.frames).min(axis=1, keepdims=True)
    stack = rows.observation.images[0][ring, (place - jnp.minimum(back, age)) % capacity]
    if encoding.padding == "zero":
        stack *= jnp.expand_dims(back <= age, tuple(range(2, stack.ndim)))
    return (stack,)


def reprioritize(replay: Replay, batches: Minibatch, errors: Array, used: Array) -> Replay:
    """Give the transitions of the `used` batches the priorities that their errors call for."""
    if replay.priority is None:
        return replay
    capacity = replay.priority.shape[1]
    next_row = jnp.where(used[:, None], (batches.place + 1) % capacity, capacity)
    priority = jnp.where(batches.weight > 0, (abs(errors) + LEAST_ERROR) ** PRIORITY_POWER, 0)
    written = replay.priority.at[batches.ring, next_row].set(priority, mode="drop")
    return replay._replace(priority=written)


def _below(draw: Array, count: Array | int) -> Array:
    return jnp.minimum(draw * count, count - 1).astype(jnp.int32).clip(min=0)


def _by_priority(priority: Array, draws: Array) -> Array:
    """Positions in proportion to `priority`, down a tree of sums that is built afresh."""
    levels: list[Array] = []
    while not levels or len(priority) > 1:
        levels.insert(0, jnp.pad(priority, (0, -len(priority) % BRANCHES)).reshape(-1, BRANCHES))
        priority = levels[0].sum(axis=1)
    position, left = jnp.zeros(draws.shape[:-1], jnp.int32), draws[..., 0]
    for depth, level in enumerate(levels):
        if depth == len(levels) // 2:  # one float has too few digits for the whole way down
            left = draws[..., 1]
        sums = level[position].cumsum(axis=-1)
        left *= sums[..., -1]
        passed = sums[..., :-1] <= left[..., None]
        before = jnp.where(passed, sums[..., :-1], 0).max(axis=-1)
        position = position * BRANCHES + passed.sum(axis=-1, dtype=jnp.int32)
        left = (left - before) / level.ravel()[position].clip(min=1e-30)
    return position
