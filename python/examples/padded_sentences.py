"""Normalizes three zero-padded sentences over different axes, with and without a mask.

Prints the statistics and plots the features: python padded_sentences.py [picture.png]
"""

import argparse
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

import axnorm

# (batch, sentence, word, feature). The sentences have one, two and three words.
SENTENCES = np.array(
    [
        [
            [[1, 2, 30], [0, 0, 0], [0, 0, 0]],
            [[1, 2, 30], [4, 5, 60], [0, 0, 0]],
            [[1, 2, 30], [4, 5, 60], [7, 8, 90]],
        ]
    ],
    dtype=np.float64,
)
IS_WORD = SENTENCES.any(axis=-1, keepdims=True)  # broadcasts over the features

PER_SENTENCE = (0, 2, 3)
PER_POSITION = (0, 1, 3)


class Step(NamedTuple):
    title: str
    values: NDArray[np.floating]


def normalize(title: str, axes: tuple[int, ...], mask: NDArray[np.bool_] | None = None) -> Step:
    """One training step, which also moves the running statistics from 0 and 1."""
    running_mean, running_var = np.zeros(3), np.ones(3)
    y = axnorm.normalize(
        SENTENCES,
        axes,
        gamma=0.9,
        beta=0.1,
        mask=mask,
        running_mean=running_mean,
        running_var=running_var,
        momentum=0.9,
        running_correction=0,
    )
    mean, var = axnorm.mean_var(SENTENCES, axes, mask=mask)
    print(f"{title}: axes {axes}")
    for label, values in [
        ("mean", mean),
        ("variance", var),
        ("first word", y[0, 0, 0]),
        ("running mean", running_mean),
        ("running variance", running_var),
    ]:
        print(f"  {label:<17}" + "".join(f"{value:10.4f}" for value in values))
    return Step(title, y)


def draw_sentence(panel: Axes, words: NDArray[np.floating], length: int) -> None:
    """A group of bars for each word, with the padding shaded."""
    positions = np.arange(len(words))
    for feature, heights in enumerate(words.T):
        panel.bar(positions + 0.26 * (feature - 1), heights, 0.24, label=f"feature {feature + 1}")
    if length < len(words):
        panel.axvspan(length - 0.5, len(words) - 0.5, color="0.9", zorder=0, label="padding")
    panel.axhline(0, color="0.3", linewidth=0.6)
    panel.set_xticks(positions, [f"word {position + 1}" for position in positions])
    panel.set_xlim(-0.5, len(words) - 0.5)
    panel.spines[["top", "right"]].set_visible(False)


def draw(steps: list[Step]) -> Figure:
    """A row for each sentence and a column for each step."""
    lengths = IS_WORD[0].sum(axis=(1, 2))
    figure = Figure(figsize=(13, 6.5), layout="constrained")
    panels = figure.subplots(len(lengths), len(steps), sharex=True)
    for column, step in enumerate(steps):
        panels[0, column].set_title(step.title.replace(", ", ",\n"))
        for row, length in enumerate(lengths):
            draw_sentence(panels[row, column], step.values[0, row], length)
            panels[row, column].set_ylim((0, 95) if column == 0 else (-1, 3))
            panels[row, 0].set_ylabel(f"sentence {row + 1}")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", default="padded-sentences.png")
    picture = parser.parse_args().picture
    steps = [
        Step("Before", SENTENCES),
        normalize("Per sentence", PER_SENTENCE),
        normalize("Per word position", PER_POSITION),
        normalize("Per sentence, padding masked", PER_SENTENCE, IS_WORD),
        normalize("Per word position, padding masked", PER_POSITION, IS_WORD),
    ]
    draw(steps).savefig(picture, dpi=100)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main()
