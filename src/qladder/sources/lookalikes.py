"""Names that may be one name typed in two ways."""

from __future__ import annotations

from qladder.core.errors import listing
from qladder.core.model import Spaces


def lookalikes(spaces: Spaces) -> list[str]:
    """Notes on names such as "worn" and "Worn". They are never merged, since both may be meant."""
    notes = []
    for names in (spaces.states, spaces.actions):
        if not isinstance(names[0], str | tuple):
            continue
        plain = names.to_series("name").str.normalize("NFKC").str.to_lowercase()
        plain = plain.str.replace_all(r"[\s\p{Cf}]|\.0+$", "")
        groups: dict[str, list[object]] = {}
        for position in plain.is_duplicated().arg_true().head(1000):
            groups.setdefault(plain[position], []).append(names[position])
        shown = [listing(group) for group in groups.values() if len(group) > 1]
        if shown:
            notes.append(
                f"These {names.kind}s look alike, and are kept apart: {'; '.join(shown[:5])}"
                f"{'; and more' if shown[5:] else ''}. If they are the same, spell them one way."
            )
    return notes
