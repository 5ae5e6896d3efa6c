"""Names that markup, mathematics or a terminal would take for something else."""

import qladder as ql

SCRIPT = "<script>top.r=1</script>"
ODD = [SCRIPT, "=1+1", "[bold]", "$x^$", "_hidden", "\x1b[31m\n", "坏了", '"><img onerror=x>']
SHOWN = [name.replace("\x1b", r"\x1b").replace("\n", r"\n") for name in ODD]


def model():
    """A ring whose states and actions have those names. Each state's own name pays best."""

    def outcomes(state, action):
        position = ODD.index(state)
        yield 1.0, ODD[(position + 1) % len(ODD)], position + (action == ODD[position])

    return ql.from_function(outcomes, start=ODD[0], actions=ODD, discount=0.9)


def study():
    return ql.compare("cliff", dict.fromkeys(ODD, ql.Sarsa(epsilon=0.1)), episodes=300, seeds=2)
