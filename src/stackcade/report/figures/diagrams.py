"""Architecture diagrams of the methods. All coordinates are in inches."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.figure import Figure as MatplotlibFigure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

from stackcade.report.document.elements import Figure, MultiPanelFigure
from stackcade.report.style import FOREGROUND_COLOR, PANEL_WIDTH_INCHES, get_method_color

DATA_COLOR = "#e8e8e8"
HIDDEN_LAYER_COLOR = "#d5e8f5"
OUTPUT_COLOR = "#fdebc8"
DASHED_LINE_STYLE: dict[str, Any] = {"linestyle": (0, (2.5, 1.5))}
CLASS_SCORES_LABEL = r"$\hat{T}$"


class DiagramCanvas:
    """Axes of `height` inches for drawing labelled boxes and the arrows between them."""

    def __init__(self, title: str, height: float) -> None:
        self.axes = MatplotlibFigure(figsize=(PANEL_WIDTH_INCHES, height)).add_axes((0, 0, 1, 1))
        self.axes.set(xlim=(0, PANEL_WIDTH_INCHES), ylim=(0, height))
        self.axes.axis("off")
        self.axes.text(0.05, height - 0.04, title, va="top", weight="bold", size=10)

    def draw_text(self, x: float, y: float, text: str, **style: Any) -> None:
        options: dict[str, Any] = {"ha": "center", "va": "center", "size": 8.5} | style
        self.axes.text(x, y, text, **options)

    def draw_box(
        self,
        x: float,
        y: float,
        text: str,
        fill_color: str,
        size: tuple[float, float] = (0.38, 0.32),
    ) -> FancyBboxPatch:
        """Draw and return a box of `size` (width, height) with `text`, centred at (`x`, `y`)."""
        corner = (x - size[0] / 2, y - size[1] / 2)
        box_style = "round,pad=0,rounding_size=0.04"
        box = FancyBboxPatch(
            corner, *size, boxstyle=box_style, fc=fill_color, ec=FOREGROUND_COLOR, lw=0.7, zorder=2
        )
        self.axes.add_patch(box)
        self.draw_text(x, y, text, size=10 if "$" in text else 8.5)
        return box

    def draw_arrow(self, start: Any, end: Any, curvature: float = 0, **style: Any) -> None:
        """Draw an arrow from `start` to `end`, each an (x, y) point or the edge of a box."""
        boxes = [
            endpoint if isinstance(endpoint, FancyBboxPatch) else None for endpoint in (start, end)
        ]
        tail, head = (
            tuple(box.get_bbox().get_points().mean(axis=0)) if box else endpoint
            for box, endpoint in zip(boxes, (start, end), strict=True)
        )
        options: dict[str, Any] = {
            "arrowstyle": "-|>",
            "mutation_scale": 8,
            "color": FOREGROUND_COLOR,
            "lw": 0.9,
        }
        options |= style | {"patchA": boxes[0], "patchB": boxes[1], "shrinkA": 0, "shrinkB": 0}
        self.axes.add_patch(
            FancyArrowPatch(tail, head, connectionstyle=f"arc3,rad={curvature}", **options)
        )


def draw_elm_diagrams() -> MultiPanelFigure:
    caption = (
        "The ELM paper's networks, with three modules shown. *X* is the input, *H* a hidden layer "
        "and *T̂* the class scores. DSN multiplies the whole input by new weights in every module. "
        "FDSN does so once, and carries the pre-activation *η* forward. S-ELM passes on a "
        "projection *H′* of each hidden layer; AE-S-ELM takes its weights from an autoencoder."
    )
    return MultiPanelFigure(
        "stacks",
        caption,
        [_draw_relm_diagram(), _draw_dsn_diagram(), _draw_fdsn_diagram(), _draw_selm_diagram()],
    )


def _draw_relm_diagram() -> Figure:
    canvas = DiagramCanvas("a  R-ELM: one layer", 1.5)
    canvas.draw_box(0.75, 0.2, "$X$", DATA_COLOR, (1.2, 0.24))
    hidden = canvas.draw_box(0.75, 0.85, "$H$", HIDDEN_LAYER_COLOR, (1.2, 0.32))
    canvas.draw_arrow((0.75, 0.32), hidden, **DASHED_LINE_STYLE)
    canvas.draw_arrow(hidden, canvas.draw_box(1.85, 0.85, CLASS_SCORES_LABEL, OUTPUT_COLOR))
    for y, style, label in (
        (0.42, DASHED_LINE_STYLE, "random weights"),
        (0.2, {}, "fitted weights"),
    ):
        canvas.draw_arrow((2.2, y), (2.6, y), **style)
        canvas.draw_text(2.68, y, label, ha="left")
    return Figure("diagram-relm", "R-ELM: a random hidden layer and a fitted output.", canvas.axes)


def _draw_stacked_modules(
    title: str, output_label: str, input_module_count: int
) -> tuple[DiagramCanvas, list[FancyBboxPatch]]:
    """Draw three modules, and return the canvas and the six boxes from left to right.

    Each module is a hidden layer followed by its output: `output_label`, or the class scores for
    the last. The first `input_module_count` modules receive the input X.
    """
    canvas = DiagramCanvas(title, 1.5)
    x_positions = np.linspace(0.35, 3.6, 6)
    last_input_x = x_positions[2 * (input_module_count - 1)]
    canvas.draw_box(
        (x_positions[0] + last_input_x) / 2,
        0.2,
        "$X$",
        DATA_COLOR,
        (last_input_x - x_positions[0] + 0.38, 0.24),
    )
    boxes = []
    for k, (x, x_next) in enumerate(x_positions.reshape(3, 2), start=1):
        output = output_label if k < 3 else CLASS_SCORES_LABEL
        boxes.append(canvas.draw_box(x, 0.8, f"$H_{k}$", HIDDEN_LAYER_COLOR))
        fill_color = OUTPUT_COLOR if output == CLASS_SCORES_LABEL else "white"
        boxes.append(canvas.draw_box(x_next, 0.8, f"{output[:-1]}_{k}$", fill_color))
        if k <= input_module_count:
            canvas.draw_arrow((x, 0.32), boxes[-2], **DASHED_LINE_STYLE)
    for index, (box, next_box) in enumerate(pairwise(boxes)):
        canvas.draw_arrow(
            box,
            next_box,
            **DASHED_LINE_STYLE if index % 2 and output_label == CLASS_SCORES_LABEL else {},
        )
    return canvas, boxes


def _draw_dsn_diagram() -> Figure:
    canvas, boxes = _draw_stacked_modules(
        "b  DSN: the input and all earlier scores", CLASS_SCORES_LABEL, input_module_count=3
    )
    canvas.draw_arrow(boxes[1], boxes[4], -0.36, **DASHED_LINE_STYLE)
    return Figure("diagram-dsn", "DSN: each module sees all earlier scores.", canvas.axes)


def _draw_fdsn_diagram() -> Figure:
    canvas, boxes = _draw_stacked_modules(
        "c  FDSN, the paper's proposal", CLASS_SCORES_LABEL, input_module_count=1
    )
    for hidden, next_box in pairwise(boxes[::2]):
        canvas.draw_arrow(hidden, next_box, 0.5, color=get_method_color("fdsn"), lw=1.6)
    equation = r"$\eta_k = \eta_{k-1} + \hat{T}_{k-1} W_k$"
    canvas.draw_text(2.0, 0.22, equation, color=get_method_color("fdsn"), size=10)
    return Figure("diagram-fdsn", "FDSN: the input is multiplied once.", canvas.axes)


def _draw_selm_diagram() -> Figure:
    canvas, _ = _draw_stacked_modules("d  S-ELM and AE-S-ELM", "$H′$", input_module_count=3)
    return Figure("diagram-selm", "S-ELM: modules pass on a projection.", canvas.axes)


def draw_cascade_diagrams() -> MultiPanelFigure:
    caption = (
        "The SVM paper's baseline and its proposal. Each blue box trains an SVM and passes on only "
        "its support vectors. The cascade merges them down to one model. The proposal stops while "
        "*P* models remain (four are shown), and uses KNN if at most a fraction *R* of them agree."
    )
    return MultiPanelFigure(
        "cascades", caption, [_draw_cascade_diagram(), _draw_cascade_knn_diagram()]
    )


def _draw_merge_tree(title: str, layer_count: int) -> tuple[DiagramCanvas, list[FancyBboxPatch]]:
    """Draw `layer_count` layers that merge eight SVMs in pairs.

    Returns the canvas and the boxes of the last layer.
    """
    canvas = DiagramCanvas(title, 2.45)
    x_positions = np.linspace(0.3, 3.3, 8)
    canvas.draw_box(
        1.8, 2.02, "Training rows, shuffled and split into blocks", DATA_COLOR, (3.38, 0.24)
    )
    sources: list[Any] = [(x, 1.9) for x in x_positions]
    for layer in range(layer_count):
        boxes = [
            canvas.draw_box(x, 1.6 - 0.46 * layer, "SVM", HIDDEN_LAYER_COLOR, (0.38, 0.22))
            for x in x_positions
        ]
        for index, source in enumerate(sources):
            canvas.draw_arrow(source, boxes[index * len(boxes) // len(sources)])
        sources, x_positions = boxes, (x_positions[::2] + x_positions[1::2]) / 2
    return canvas, sources


def _draw_cascade_diagram() -> Figure:
    canvas, (root,) = _draw_merge_tree("a  The cascade SVM", 4)
    canvas.draw_arrow(root, (3.8, 0.22), arrowstyle="-", **DASHED_LINE_STYLE)
    canvas.draw_arrow((3.8, 0.22), (3.8, 2.02), arrowstyle="-", **DASHED_LINE_STYLE)
    canvas.draw_arrow((3.8, 2.02), (3.49, 2.02), **DASHED_LINE_STYLE)
    canvas.draw_text(2.95, 0.33, "feedback pass")
    return Figure("diagram-cascade", "A cascade merges SVMs in pairs.", canvas.axes)


def _draw_cascade_knn_diagram() -> Figure:
    canvas, models = _draw_merge_tree("b  Cascade-KNN, the paper's proposal", 2)
    vote = canvas.draw_box(1.8, 0.68, "Vote", OUTPUT_COLOR, (0.6, 0.24))
    for model in models:
        canvas.draw_arrow(model, vote)
    for x, outcome, condition in ((0.65, "Accept it", "> R"), (2.95, "Use KNN", "≤ R")):
        canvas.draw_arrow(vote, canvas.draw_box(x, 0.22, outcome, OUTPUT_COLOR, (0.8, 0.24)))
        canvas.draw_text((x + 1.8) / 2 + (x - 1.8) / 5, 0.54, condition)
    return Figure("diagram-cascade-knn", "The proposal stops merging, and votes.", canvas.axes)
