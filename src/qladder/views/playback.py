"""Watching episodes as they are played: in the terminal, in a window, or into a GIF."""

import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from rich.console import Console
from rich.text import Text

from qladder.environments.spaces import Env
from qladder.model.layouts import Board
from qladder.model.mdp import MDP, action_name, model_behind
from qladder.runtime.display import say
from qladder.runtime.errors import Error
from qladder.runtime.files import PathLike
from qladder.views.gif import write_gif

# Pillow holds a GIF's frames in memory until the last.
MOST_FRAMES = 1000
NO_SCREEN = "There is no screen to open a window on. Use --gif, or play in the terminal."


class Moment(NamedTuple):
    """An observation, and words on how it was reached."""

    observation: Any
    caption: str


class Watched(gym.Wrapper[Any, Any, Any, Any]):
    """Tells `show` of each reset and each step."""

    def __init__(self, env: Env, show: Callable[[Moment], None]) -> None:
        super().__init__(env)
        self._show, self._mdp = show, model_behind(env)
        self._episode = self._step = 0

    def reset(self, **given: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = super().reset(**given)
        self._episode, self._step = self._episode + 1, 0
        self._show(Moment(observation, f"episode {self._episode}: start{self._at(observation)}"))
        return observation, info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, *_ = result = super().step(action)
        mdp, paid, self._step = self._mdp, f"reward {float(reward):zg}", self._step + 1
        if mdp is not None:
            action = action_name(mdp.spaces, mdp.actions[action])
            paid = f"cost {-float(reward):zg}" if mdp.minimize else paid
        words = f"step {self._step}: action {action}, {paid}{self._at(observation)}"
        self._show(Moment(observation, words + ", the end" * bool(terminated)))
        return result

    def _at(self, observation: Any) -> str:
        if self._mdp is not None:
            return f", state {self._mdp.states[observation]}"
        if isinstance(observation, np.ndarray):
            small = observation.size <= 8
            return f", sees {np.array2string(observation, 200, 3, True)}" if small else ""
        return "" if isinstance(observation, dict) else f", sees {observation}"


def in_terminal(env: Env, seconds: float) -> Callable[[Moment], None]:
    """A line for each step. On a terminal it keeps pace, and redraws a map if there is one."""
    from qladder.views.maps import map_of

    console, world, drawn = Console(), map_of(model_behind(env)), [0]

    def show(moment: Moment) -> None:
        scene = None
        if console.is_terminal and world is not None:
            symbols = world.symbols.copy()
            symbols[world.places(moment.observation)] = "@"
            scene = Text("\n".join(" ".join(row) for row in symbols.tolist()))
        elif console.is_terminal and env.render_mode == "ansi":
            scene = Text.from_ansi(str(env.render()).strip("\n"))
        sys.stdout.write("\x1b[F\x1b[K" * drawn[0])
        say(moment.caption)
        lines = [] if scene is None else scene.plain.splitlines()
        if lines and len(lines) < console.height and max(map(len, lines)) <= console.width:
            console.print(scene)
            drawn[0] = len(lines)
        time.sleep(seconds * console.is_terminal)

    return show


def in_window(env: Env, seconds: float) -> Callable[[Moment], None]:
    if env.render_mode == "human":  # it draws itself at each step
        return _check_screen
    from matplotlib import pyplot

    draw, ax = _camera(env), pyplot.figure("qladder").add_axes((0, 0, 1, 1))
    if ax.figure.canvas.required_interactive_framework is None:
        raise Error(NO_SCREEN)

    def show(moment: Moment) -> None:
        if not pyplot.fignum_exists("qladder"):
            raise KeyboardInterrupt
        ax.clear()
        ax.imshow(draw(moment))
        ax.set_axis_off()
        pyplot.pause(max(seconds, 1e-3))

    return show


def _check_screen(_: Moment) -> None:
    """With no screen, pygame draws out of sight and says nothing."""
    display = getattr(sys.modules.get("pygame"), "display", None)
    if display and display.get_init() and display.get_driver() == "offscreen":
        raise Error(NO_SCREEN)


class Film:
    """Keeps the first `MOST_FRAMES` moments, for a GIF."""

    def __init__(self, env: Env, seconds: float) -> None:
        self._draw, self._seconds = _camera(env), seconds
        self._frames: list[Any] = []
        self.cut = False

    def __call__(self, moment: Moment) -> None:
        from PIL import Image

        self.cut = len(self._frames) == MOST_FRAMES
        if not self.cut:
            image = Image.fromarray(self._draw(moment))
            self._frames.append(image.quantize(method=Image.Quantize.FASTOCTREE))

    def save(self, path: PathLike, overwrite: bool) -> None:
        write_gif(path, self._frames, 1000 * self._seconds, overwrite)


def _camera(env: Env) -> Callable[[Moment], Any]:
    """What turns a moment into an array of pixels."""
    if (mdp := model_behind(env)) is not None:
        return _model_camera(mdp)
    if env.render_mode != "rgb_array":
        raise Error(
            "This environment draws no pictures. Play it in the terminal, use a Gymnasium id such "
            "as CartPole-v1, or have your function take render_mode."
        )
    return lambda _: env.render()


def _model_camera(mdp: MDP) -> Callable[[Moment], Any]:
    """A counter on a grid or a board, and else on a line of the states."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    from qladder.views import board, maps
    from qladder.views.style import COLOURS, lettered, literal
    from qladder.views.subject import Subject

    world, bare = maps.legible_map(mdp), Subject(mdp.spaces, mdp, ~mdp.terminal)
    on_board, states = isinstance(mdp.layout, Board), np.arange(mdp.n_states)
    height = min(6, 1 + 6 * np.divide(*world.symbols.shape)) if world else 6 if on_board else 1.6
    canvas: Any = FigureCanvasAgg(Figure(figsize=(6, height), dpi=90, layout="constrained"))
    ax = canvas.figure.add_subplot()
    if world is not None:
        maps.draw_map(ax, world, bare)
        y, x = world.places(states)
    elif isinstance(mdp.layout, Board):
        board.draw_board(ax, mdp, mdp.layout, bare)
        x, y = board.centre(np.maximum(1, np.array(list(mdp.states))))
    else:
        x, y, ticks = states, 0 * states, states[:: 1 + mdp.n_states // 6].tolist()
        ax.set(xlim=(-0.5, mdp.n_states - 0.5), ylim=(-1, 1), yticks=[], xlabel="state")
        ax.set_xticks(ticks, [literal(mdp.states[s], 12) for s in ticks])
    (counter,) = ax.plot([], [], "o", color=COLOURS[1], ms=14, mec="black", animated=True)
    title = lettered(ax).set_title(" ", size=10)
    canvas.draw()
    background = canvas.copy_from_bbox(canvas.figure.bbox)

    def draw(moment: Moment) -> Any:
        canvas.restore_region(background)
        counter.set_data([x[moment.observation]], [y[moment.observation]])
        title.set_text(literal(moment.caption, 75))
        if not moment.caption.isascii():
            lettered(ax)
        ax.draw_artist(counter)
        ax.draw_artist(title)
        return np.array(canvas.buffer_rgba())[..., :3]

    return draw
