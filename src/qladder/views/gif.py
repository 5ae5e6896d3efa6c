"""Writing a GIF."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

from qladder.runtime.files import PathLike
from qladder.runtime.outputs import write_output

if TYPE_CHECKING:
    from PIL.Image import Image


def write_gif(
    path: PathLike, frames: Sequence[Image], milliseconds: float, overwrite: bool
) -> None:
    """Write a GIF that rests on its last frame, and then starts again."""
    # Browsers slow down any frame that is shorter than 20 ms.
    pause = max(20, round(milliseconds))
    pauses = [pause] * (len(frames) - 1) + [pause + 2000]
    gif = io.BytesIO()
    frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=pauses, loop=0)
    write_output(path, "picture", gif.getbuffer(), overwrite)
